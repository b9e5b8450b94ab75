//! kitbag installs bundles on Kubernetes through sandboxed WASM provisioner plugins.
//!
//! This library is the body of the `kitbag` program. Start reading at [`cli::main`].

mod api;
mod apply;
mod cache;
pub mod cli;
mod controller;
mod digest;
mod files;
mod plugin;
mod size;
mod source;
mod text;
mod values;
// The plugin SDK's reader, linked in so that values mean what manifests do. The host needs only part of it.
#[allow(dead_code, unused_imports)]
mod yaml;
