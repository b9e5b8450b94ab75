//! Parses the command line, runs the chosen command, and turns its outcome into an exit status.

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    completions, controller, diff, history, install, manifests, plugin, push, render, rollback,
    status, suspend, uninstall,
};
use crate::output::{log, stderr};

/// Installs bundles on Kubernetes through sandboxed WASM provisioner plugins
#[derive(Parser)]
#[command(name = "kitbag", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Install a bundle or upgrade to it, and wait for the rollout
    Install(Box<install::Args>),
    /// Show what an install would change
    Diff(Box<diff::Args>),
    /// List the installations, or show the objects of one and their health
    Status(status::Args),
    /// List the stored revisions of an installation
    History(history::Args),
    /// Roll an installation back to a stored revision
    Rollback(rollback::Args),
    /// Stop an installation's rollouts and drift repair
    Suspend(suspend::Suspend),
    /// Restart the rollouts and drift repair of a suspended installation
    Resume(suspend::Resume),
    /// Remove an installation, but keep the objects that may hold data
    Uninstall(uninstall::Args),
    /// Print the objects of a bundle, without a cluster
    Render(Box<render::Args>),
    /// Pack a bundle as a reproducible image and push it to a registry
    Push(push::Args),
    /// Write, publish and install provisioner plugins
    #[command(subcommand)]
    Plugin(Box<plugin::Command>),
    /// Print the manifests that install kitbag on a cluster
    Manifests(manifests::Args),
    /// Run the controller, which rolls installations out and repairs drift
    Controller(Box<controller::Args>),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

/// Runs `kitbag` with the arguments of this process.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    // The controller sets up a log of its own, with timestamps and optionally as JSON.
    if !matches!(command, Command::Controller(_)) {
        log::init();
    }
    let outcome = match command {
        Command::Install(args) => install::run(&args),
        Command::Diff(args) => return diff::run(&args),
        Command::Status(args) => status::run(&args),
        Command::History(args) => history::run(&args),
        Command::Rollback(args) => rollback::run(&args),
        Command::Suspend(args) => suspend::suspend(&args),
        Command::Resume(args) => suspend::resume(&args),
        Command::Uninstall(args) => uninstall::run(&args),
        Command::Render(args) => render::run(*args),
        Command::Push(args) => push::run(&args),
        Command::Plugin(command) => plugin::run(&command),
        Command::Manifests(args) => manifests::run(&args),
        Command::Controller(args) => controller::run(*args),
        Command::Completions(args) => completions::run(&args, Cli::command()),
    };
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    // A closed pipe means that the reader has seen enough, as in `kitbag render | head`.
    if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    stderr::error(&error);
    ExitCode::FAILURE
}
