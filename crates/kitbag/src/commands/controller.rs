//! `kitbag controller`

use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::cluster::Cluster;
use crate::args::render::{RenderOptions, dns_label, duration};
use kitbag_controller::{Process, Settings};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: Cluster,

    /// Refuse instances that name no serviceAccountName
    #[arg(long)]
    require_service_account: bool,

    /// Post an Event for each object that is applied or deleted
    #[arg(long)]
    object_events: bool,

    /// Serve only the instances that bear the label core.rukpak.io/shard=NAME
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    shard: Option<String>,

    /// Serve /metrics, /healthz and /readyz on HOST:PORT, or on :PORT of every interface
    #[arg(long, value_name = "ADDR", value_parser = addresses)]
    metrics_addr: Option<Addresses>,

    /// Stand by until this controller holds the Lease in the system namespace
    #[arg(long)]
    leader_elect: bool,

    /// How long a standby waits for a leader that has fallen silent
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = lease_duration, requires = "leader_elect")]
    leader_elect_lease_duration: Duration,

    /// The form of the log's lines
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,

    #[command(flatten)]
    options: RenderOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// One value to clap, which would take a `Vec` for a flag that may be repeated.
type Addresses = Vec<SocketAddr>;

pub fn run(args: Args) -> Result<()> {
    let format = args.log_format;
    init_logging(format);
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(serve(args));
    // All progress is stored as it is made, so a render that is under way need not be awaited.
    runtime.shutdown_background();
    // The last line is the one that a log collector most needs to parse.
    if let (Err(error), LogFormat::Json) = (&outcome, format) {
        tracing::error!("{error:#}");
        std::process::exit(1);
    }
    outcome
}

async fn serve(args: Args) -> Result<()> {
    let stop = stop_signal()?;
    let process = Process {
        client: args.cluster.connect_for(args.shard.as_deref()).await?,
        images: args.options.sources.images_with(Default::default())?,
        runtime: args.options.runtime()?,
        settings: Settings {
            system_namespace: args.cluster.system_namespace,
            require_service_account: args.require_service_account,
            object_events: args.object_events,
            shard: args.shard,
        },
        addresses: args.metrics_addr,
        lease_duration: (args.leader_elect).then_some(args.leader_elect_lease_duration),
    };
    Ok(process.run(stop).await?)
}

fn init_logging(format: LogFormat) {
    let logger = tracing_subscriber::fmt()
        .with_env_filter(crate::output::log::log_filter())
        .with_writer(io::stderr)
        .with_target(false);
    match format {
        LogFormat::Json => logger
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .init(),
        LogFormat::Text => logger
            .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
            .init(),
    }
}

fn addresses(text: &str) -> Result<Addresses, String> {
    let expected = |cause: &dyn std::fmt::Display| format!("expected HOST:PORT or :PORT: {cause}");
    let Some(port) = text.strip_prefix(':') else {
        return Ok(text.to_socket_addrs().map_err(|e| expected(&e))?.collect());
    };
    let port: u16 = port.parse().map_err(|e| expected(&e))?;
    // The first takes both families. The second is for a host without IPv6.
    Ok(vec![
        (Ipv6Addr::UNSPECIFIED, port).into(),
        (Ipv4Addr::UNSPECIFIED, port).into(),
    ])
}

fn lease_duration(text: &str) -> Result<Duration, &'static str> {
    let time = duration(text)?;
    ((1..=3600).contains(&time.as_secs()).then_some(time)).ok_or("expected a time from 1s to 1h")
}

/// As the first process of a container, we get no default handling of SIGTERM.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_leave_out_its_host() {
        let shown = |text| addresses(text).map(|all| format!("{all:?}"));
        assert_eq!(shown(":8080").unwrap(), "[[::]:8080, 0.0.0.0:8080]");
        assert_eq!(shown("127.0.0.1:9").unwrap(), "[127.0.0.1:9]");
        assert_eq!(shown("[::1]:9").unwrap(), "[[::1]:9]");
        assert!(
            ["", "8080", ":", ":65536"]
                .map(shown)
                .iter()
                .all(Result::is_err)
        );
    }
}
