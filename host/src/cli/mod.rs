//! The command line. Each subcommand has a file; results go to stdout and all else to stderr.

mod cluster;
mod controller;
mod manifests;
mod options;
mod plugin;
mod push;
mod render;
mod terminal;
mod values;
mod yaml;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Installs bundles on Kubernetes through sandboxed WASM provisioner plugins
#[derive(Parser)]
#[command(name = "kitbag", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the objects of a bundle, without a cluster
    Render(Box<render::Args>),
    /// Pack a bundle as a reproducible image and push it to a registry
    Push(push::Args),
    /// Write, publish and install provisioner plugins
    #[command(subcommand)]
    Plugin(Box<plugin::Command>),
    /// Print what a cluster needs to run kitbag
    Manifests(manifests::Args),
    /// Install the cluster's BundleInstances, and keep them in place
    Controller(Box<controller::Args>),
}

/// Runs `kitbag` with the arguments of this process.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Render(args) => render::run(*args),
        Command::Push(args) => push::run(args),
        Command::Plugin(command) => plugin::run(*command),
        Command::Manifests(args) => manifests::run(args),
        Command::Controller(args) => controller::run(*args),
    };
    terminal::report(outcome)
}

/// Runs one transfer to or from a registry. Commands that stay local never start a runtime.
fn block_on<T>(transfer: impl Future<Output = T>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(transfer);
    // After a timeout, a name lookup or a credential helper may still be stuck.
    runtime.shutdown_background();
    Ok(outcome)
}
