//! Parses the command line, runs the chosen subcommand, and turns its outcome into an exit status.

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    controller, diff, install, manifests, plugin, push, render, revisions, status, suspend,
    uninstall,
};
use crate::output::{stderr, stdout};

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
    History(revisions::History),
    /// Roll an installation back to a stored revision
    Rollback(revisions::Rollback),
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
    #[command(after_help = "Examples:
  source <(kitbag completions bash)
  kitbag completions fish > ~/.config/fish/completions/kitbag.fish")]
    Completions {
        /// The shell that the script is for
        shell: clap_complete::Shell,
    },
}

/// Runs `kitbag` with the arguments of this process.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    // The controller sets up a log of its own, with timestamps and optionally as JSON.
    if !matches!(command, Command::Controller(_)) {
        stderr::init_log();
    }
    let outcome = match command {
        Command::Install(args) => install::run(&args),
        Command::Diff(args) => return diff::run(&args),
        Command::Status(args) => status::run(&args),
        Command::History(args) => revisions::history(&args),
        Command::Rollback(args) => revisions::rollback(&args),
        Command::Suspend(args) => suspend::suspend(&args),
        Command::Resume(args) => suspend::resume(&args),
        Command::Uninstall(args) => uninstall::run(&args),
        Command::Render(args) => render::run(*args),
        Command::Push(args) => push::run(&args),
        Command::Plugin(command) => plugin::run(&command),
        Command::Manifests(args) => manifests::run(&args),
        Command::Controller(args) => controller::run(*args),
        Command::Completions { shell } => print_completions(shell),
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

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics when a write fails, so it writes to memory and not to a pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kitbag", &mut script);
    stdout::print(script)
}
