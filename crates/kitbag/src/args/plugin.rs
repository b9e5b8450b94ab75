//! The flags that choose the plugin of a command that runs one on this machine.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use kitbag_render::{Plugin, Runtime};

use super::plugin_file::{PluginFile, is_oci};
use super::render::RenderArgs;

#[derive(clap::Args)]
pub struct PluginArgs {
    /// The bundle's format: helm, registry or plain [default: the first that accepts the bundle]
    #[arg(long, value_name = "CLASS")]
    provisioner: Option<String>,

    /// Use the WASM component in this file, or at oci://REF
    #[arg(long, value_name = "FILE", conflicts_with = "provisioner")]
    plugin: Option<PathBuf>,
}

impl PluginArgs {
    /// Whether the plugin comes from a registry.
    pub fn is_pulled(&self) -> bool {
        self.plugin.as_deref().is_some_and(is_oci)
    }

    /// Loads the plugin that the flags name, if they name one.
    pub fn load(&self, runtime: &Runtime, args: &RenderArgs) -> Result<Option<Arc<Plugin>>> {
        if let Some(path) = &self.plugin {
            return PluginFile::read(path, args)?.load(runtime).map(Some);
        }
        let Some(class) = &self.provisioner else {
            return Ok(None);
        };
        let plugin = runtime.builtin(class).with_context(|| {
            let known = kitbag_render::builtin_names()
                .collect::<Vec<_>>()
                .join(", ");
            format!("unknown provisioner class {class:?}; the built-in ones are {known}")
        })?;
        Ok(Some(plugin?))
    }
}
