//! kitbag installs bundles on Kubernetes through sandboxed WASM provisioner plugins.
//!
//! This library is the command line of the `kitbag` program. Start reading at [`commands::main`].

mod args;
pub mod commands;
mod install_request;
mod installation;
mod output;
mod runtime;
mod summary;
