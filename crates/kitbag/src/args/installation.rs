//! The arguments of every command that works on one installation.

use anyhow::Result;

use super::cluster::ClusterArgs;
use super::parse;
use crate::installation::Installation;
use crate::output::stdout::Output;
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct InstallationArgs {
    /// The name of the installation
    #[arg(value_parser = parse::name)]
    pub name: String,

    #[command(flatten)]
    pub output: Output,

    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl InstallationArgs {
    /// Connects to the cluster and runs `command`. The installation need not exist.
    pub fn run<T>(&self, command: impl AsyncFnOnce(&Installation) -> Result<T>) -> Result<T> {
        block_on(async { command(&self.cluster.installation(&self.name).await?).await })
    }
}
