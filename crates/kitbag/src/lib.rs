//! kitbag installs bundles on Kubernetes through sandboxed WASM provisioner plugins.
//!
//! This library is the body of the `kitbag` program. Start reading at [`cli::main`].

pub mod cli;
