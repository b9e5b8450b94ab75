//! The life of a controller's process: it starts, stands by, leads and stops.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep, timeout};

use crate::leader::{self, Lease};
use crate::server::{self, Readiness};
use crate::tasks;
use kitbag_client::{Client, WritePermit};
use kitbag_lifecycle::{SHORTEST_RETRY, Settings};
use kitbag_render::Runtime;
use kitbag_source::Fetcher;

/// Draining writes and releasing the Lease each get this long. Together they fit in a Pod's default
/// grace period of 30 s.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// The controller waits this long for its CRDs, so that a script that has just applied them need not.
const CRD_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}: {1}")]
    Start(&'static str, kitbag_client::Error),
    #[error(
        "the cluster lacks the CRD {0}; run `kitbag manifests --crds-only | kubectl apply --server-side -f -`"
    )]
    MissingCrd(String),
    #[error("a task that the controller needs has ended: {0}")]
    Task(String),
    #[error("listen on the metrics address: {0}")]
    Listen(std::io::Error),
    #[error("lost the Lease")]
    Lease(#[from] leader::Lost),
}

pub struct Process {
    pub client: kube::Client,
    pub images: Fetcher,
    pub runtime: Runtime,
    pub settings: Settings,
    /// Metrics and probes are served on the first of these addresses that can be bound.
    pub addresses: Option<Vec<SocketAddr>>,
    /// Without a duration, there is no leader election.
    pub lease_duration: Option<Duration>,
}

impl Process {
    /// Runs until `stop` ends, the Lease is lost or a task dies. The process must then exit.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let (readiness, permit) = (Readiness::default(), WritePermit::default());
        let namespace = self.settings.system_namespace.clone();
        let (lease_client, shard) = (
            Client::new(self.client.clone()),
            self.settings.shard.as_deref(),
        );
        let lease =
            (self.lease_duration).map(|time| Lease::new(lease_client, &namespace, shard, time));
        let client = Client::new(self.client).with_permit(permit.clone());
        let (metrics, reconciling) =
            tasks::prepare(client.clone(), self.images, self.runtime, self.settings);
        if let Some(addresses) = &self.addresses {
            let listener = TcpListener::bind(&addresses[..]).await;
            let listener = listener.map_err(Error::Listen)?;
            tokio::spawn(server::serve(listener, metrics.clone(), readiness.clone()));
        }
        let leading = async {
            metrics.set_leader();
            Err(Error::Task(reconciling.await))
        };
        // This future must outlive the drain, because dropping it abandons the writes in flight.
        let working = pin!(async {
            wait_for_crds(&client).await?;
            let created = kitbag_apply::ensure_namespace(&client, &client, &namespace, json!({}));
            (created.await).map_err(|error| Error::Start("make the system namespace", error))?;
            let Some(lease) = &lease else {
                readiness.set(true);
                return leading.await;
            };
            // A standby is ready. Otherwise a rolling update would never stop the old leader.
            let end = lease.acquire(|| readiness.set(true)).await;
            permit.open_until(end);
            tokio::select! {
                lost = lease.keep(end, &permit) => Err(lost.into()),
                ended = leading => ended,
            }
        });
        tokio::select! {
            biased;
            () = stop => {}
            ended = working => return ended,
        }
        tracing::info!("stopping");
        readiness.set(false);
        if timeout(STOP_TIMEOUT, permit.drain()).await.is_err() {
            tracing::warn!("some writes have had no reply");
        } else if let Some(lease) = &lease
            && timeout(STOP_TIMEOUT, lease.release()).await.is_err()
        {
            tracing::warn!("could not release the Lease: no reply");
        }
        Ok(())
    }
}

/// The BundleDeployment CRD is not required, because the cluster may still have rukpak's. That kind's
/// reconciler waits for it instead.
async fn wait_for_crds(client: &Client) -> Result<(), Error> {
    let deadline = Instant::now() + CRD_TIMEOUT;
    let crds = kitbag_api::crds().into_iter();
    for crd in crds.filter(|crd| crd.spec.names.kind != "BundleDeployment") {
        let (spec, name) = (crd.spec, crd.metadata.name.unwrap_or_default());
        let (group, version, plural) = (spec.group, &spec.versions[0].name, spec.names.plural);
        let path = format!("/apis/{group}/{version}/{plural}?limit=1");
        while let Err(error) = client.get(&path).await {
            match error {
                kitbag_client::Error::NotServed if Instant::now() < deadline => {
                    sleep(SHORTEST_RETRY).await;
                }
                kitbag_client::Error::NotServed => return Err(Error::MissingCrd(name)),
                error => return Err(Error::Start("reach the cluster", error)),
            }
        }
    }
    Ok(())
}
