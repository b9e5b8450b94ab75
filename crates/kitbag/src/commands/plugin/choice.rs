//! The flags that name the plugin for a command that runs one on this machine.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Wasm;
use crate::args::render::RenderOptions;
use kitbag_render::{Plugin, Runtime};

#[derive(clap::Args)]
pub struct Choice {
    /// The bundle's format: helm, registry or plain [default: the first that accepts the bundle]
    #[arg(long, value_name = "CLASS")]
    provisioner: Option<String>,

    /// Use the WASM component in this file, or at oci://REF
    #[arg(long, value_name = "FILE", conflicts_with = "provisioner")]
    plugin: Option<PathBuf>,
}

impl Choice {
    /// Whether the plugin comes from a registry.
    pub fn is_pulled(&self) -> bool {
        (self.plugin.as_ref()).is_some_and(|path| path.to_string_lossy().starts_with("oci://"))
    }

    /// The plugin that the flags name, if they name one.
    pub fn load(&self, runtime: &Runtime, options: &RenderOptions) -> Result<Option<Arc<Plugin>>> {
        if let Some(place) = &self.plugin {
            return Wasm::read(place, options)?.load(runtime).map(Some);
        }
        let Some(class) = &self.provisioner else {
            return Ok(None);
        };
        let plugin = runtime.builtin(class).with_context(|| {
            let known = Runtime::builtin_names().join(", ");
            format!("unknown provisioner class {class:?}; the built-in ones are {known}")
        })?;
        Ok(Some(plugin?))
    }
}
