//! Runs provisioner plugins: WASM components that turn a bundle's files into objects.
//!
//! This is the only module that knows wasmtime. A [`Runtime`] compiles and links a [`Plugin`] once;
//! every call of it then gets a fresh store within [`Limits`]. Whatever the plugin does, the caller
//! gets a value or an [`Error`]. All calls block, and may be made from any thread.

mod bindings;
mod builtin;
mod call;
mod error;
mod imports;
mod output;
mod rsa;
mod runtime;
mod sandbox;
mod wasi;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::builtin::builtin_name;
pub use self::call::Plugin;
pub use self::error::Error;
pub use self::output::{HookCleanup, HookEvent, Lifecycle, Metadata, Object, Rendered};
pub use self::runtime::Runtime;
use kitbag_bundle::Files;
use kitbag_types::Size;

/// What a plugin may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The size of the component's file.
    pub component: Size,
    /// The wall time of one call, with the host functions that it calls.
    pub time: Duration,
    /// All memories and tables of one call.
    pub memory: Size,
    /// The text of the objects, their origins and the notes.
    pub output: Size,
    pub objects: usize,
}

/// One installation to render.
pub struct Request {
    pub files: Arc<Files>,
    pub name: String,
    pub namespace: String,
    /// Counts from 1.
    pub revision: u32,
    /// Whether some revision has been applied in full, so that this one is an upgrade.
    pub installed: bool,
    /// The text of a JSON object.
    pub config: String,
    pub cluster: Arc<dyn Cluster>,
}

/// What a plugin may know of the cluster. Called on the plugin's own thread, outside any runtime.
pub trait Cluster: Send + Sync {
    fn connected(&self) -> bool;
    fn version(&self) -> String;
    /// Both `group/version` and `group/version/Kind`.
    fn api_versions(&self) -> Vec<String>;
    /// One object, or with no name a list, as JSON. Must return by `deadline`.
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: Option<&str>,
        deadline: Instant,
    ) -> Result<Option<String>, String>;
}

/// Stands for the cluster where there is none: its facts are given, and it holds no object.
#[derive(Default)]
pub struct Offline {
    pub version: String,
    pub api_versions: Vec<String>,
}

impl Cluster for Offline {
    fn connected(&self) -> bool {
        false
    }

    fn version(&self) -> String {
        self.version.clone()
    }

    fn api_versions(&self) -> Vec<String> {
        self.api_versions.clone()
    }

    fn lookup(
        &self,
        _api_version: &str,
        _kind: &str,
        _namespace: Option<&str>,
        _name: Option<&str>,
        _deadline: Instant,
    ) -> Result<Option<String>, String> {
        Ok(None)
    }
}
