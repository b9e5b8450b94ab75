//! `kitbag controller`

use std::io::{self, IsTerminal};

use anyhow::Result;
use tracing_subscriber::EnvFilter;

use super::cluster::Cluster;
use super::options::Engine;
use crate::controller::{self, Settings};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    cluster: Cluster,

    /// Refuse instances that name no serviceAccountName
    #[arg(long)]
    require_service_account: bool,

    /// Post an Event for each object that is applied or deleted
    #[arg(long)]
    object_events: bool,

    #[command(flatten)]
    engine: Engine,
}

pub(super) fn run(args: Args) -> Result<()> {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "kitbag=info".into()))
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_target(false)
        .init();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        let client = args.cluster.connect().await?;
        let settings = Settings {
            system_namespace: args.cluster.system_namespace,
            require_service_account: args.require_service_account,
            object_events: args.object_events,
        };
        tokio::select! {
            ended = controller::run(client, args.engine.images()?, args.engine.runtime()?, settings) => Ok(ended?),
            signalled = stop_signal() => Ok(signalled?),
        }
    });
    // All progress is stored as it is made, so a render that is under way need not be awaited.
    runtime.shutdown_background();
    outcome
}

/// As the first process of a container, we get no default handling of SIGTERM.
async fn stop_signal() -> io::Result<()> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        interrupted = tokio::signal::ctrl_c() => interrupted,
    }
}
