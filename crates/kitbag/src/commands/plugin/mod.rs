//! `kitbag plugin` takes a provisioner plugin from an empty directory to a cluster.

mod build;
mod check;
mod class;
mod install;
mod list;
mod new;
mod push;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a plugin project, with a sample bundle and tests
    New(new::Args),
    /// Build a Rust or Python project into a WASM component
    Build(build::Args),
    /// Check that a component can run as a plugin, and show what it imports
    Check(check::Args),
    /// Push a plugin to a registry, as a Wasm OCI artifact
    Push(push::Args),
    /// Create or update a ProvisionerClass, and wait until it is ready
    Install(install::Args),
    /// List the provisioner classes of a cluster
    List(list::Args),
}

pub fn run(command: &Command) -> anyhow::Result<()> {
    match command {
        Command::New(args) => new::run(args),
        Command::Build(args) => build::run(args),
        Command::Check(args) => check::run(args),
        Command::Push(args) => push::run(args),
        Command::Install(args) => install::run(args),
        Command::List(args) => list::run(args),
    }
}
