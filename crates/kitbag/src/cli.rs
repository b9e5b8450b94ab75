//! The command line. Each subcommand has a file; results go to stdout and all else to stderr.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::commands::{
    completions, controller, diff, history, install, manifests, plugin, push, render, rollback,
    status, suspend, uninstall,
};
use crate::output::log as terminal;

/// Installs bundles on Kubernetes through sandboxed WASM provisioner plugins
#[derive(Parser)]
#[command(name = "kitbag", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Install a bundle or upgrade to it, and follow the rollout
    Install(Box<install::Args>),
    /// Show what an install would change
    Diff(Box<diff::Args>),
    /// List the installations, or show the objects of one and their health
    Status(status::Args),
    /// List the stored revisions of an installation
    History(history::Args),
    /// Go back to a stored revision
    Rollback(rollback::Args),
    /// Stop an installation's rollouts and drift repair
    Suspend(suspend::Suspend),
    /// Let a suspended installation go on
    Resume(suspend::Resume),
    /// Remove an installation, sparing what may hold data
    Uninstall(uninstall::Args),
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
    /// Print a completion script for a shell
    Completions(completions::Args),
}

/// Runs `kitbag` with the arguments of this process.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Install(args) => install::run(*args),
        Command::Diff(args) => return diff::run(*args),
        Command::Status(args) => status::run(args),
        Command::History(args) => history::run(args),
        Command::Rollback(args) => rollback::run(args),
        Command::Suspend(args) => suspend::suspend(args),
        Command::Resume(args) => suspend::resume(args),
        Command::Uninstall(args) => uninstall::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Render(args) => render::run(*args),
        Command::Push(args) => push::run(args),
        Command::Plugin(command) => plugin::run(*command),
        Command::Manifests(args) => manifests::run(args),
        Command::Controller(args) => controller::run(*args),
    };
    terminal::report(outcome)
}

/// Runs what talks to a registry or a cluster. Commands that stay local never start a runtime.
pub(crate) fn block_on<T>(transfer: impl Future<Output = T>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(transfer);
    // After a timeout, a name lookup or a credential helper may still be stuck.
    runtime.shutdown_background();
    Ok(outcome)
}
