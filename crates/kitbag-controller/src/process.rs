//! The life of a controller's process: it starts, stands by, leads and stops.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::timeout;

use super::endpoints::{self, Readiness};
use super::lease::Lease;
use super::{Error, Settings, metrics};
use kitbag_client::{Client, WritePermit};
use kitbag_render::Runtime;
use kitbag_source::Fetcher;

/// For draining, and again for releasing. Both fit in a pod's default grace period of 30 s.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

pub struct Process {
    pub client: kube::Client,
    pub images: Fetcher,
    pub runtime: Runtime,
    pub settings: Settings,
    /// Metrics and probes are served on the first of these that can be bound.
    pub addresses: Option<Vec<SocketAddr>>,
    /// With none, there is no election.
    pub lease_duration: Option<Duration>,
}

impl Process {
    /// Runs until `stop` ends, the Lease is lost or a task dies. The process must then exit.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let (readiness, gate) = (Readiness::default(), WritePermit::default());
        let shard = self.settings.shard.as_deref();
        if let Some(shard) = shard {
            metrics::name_shard(shard);
        }
        if let Some(addresses) = &self.addresses {
            let listener = TcpListener::bind(&addresses[..]).await;
            let listener = listener.map_err(Error::Listen)?;
            tokio::spawn(endpoints::serve(listener, readiness.clone()));
        }
        let client = Client::new(self.client.clone());
        let lease = (self.lease_duration)
            .map(|duration| Lease::new(client, &self.settings.system_namespace, shard, duration));

        // It outlives the drain: dropping it would abandon the writes that are under way.
        let working = pin!(self.work(lease.as_ref(), &gate, &readiness));
        tokio::select! {
            biased;
            () = stop => {}
            ended = working => return ended,
        }
        tracing::info!("stopping");
        readiness.set(false);
        if timeout(STOP_PATIENCE, gate.drain()).await.is_err() {
            tracing::warn!("some writes have had no reply");
        } else if let Some(lease) = &lease
            && timeout(STOP_PATIENCE, lease.release()).await.is_err()
        {
            tracing::warn!("could not release the Lease: no reply");
        }
        Ok(())
    }

    async fn work(
        self,
        lease: Option<&Lease>,
        gate: &WritePermit,
        readiness: &Readiness,
    ) -> Result<(), Error> {
        let client = Client::new(self.client).behind(gate.clone());
        super::prepare(&client, &self.settings).await?;
        let reconciling = super::reconcile(client, self.images, self.runtime, self.settings);
        let Some(lease) = lease else {
            readiness.set(true);
            metrics::lead();
            return reconciling.await;
        };
        // A standby is ready, or a rolling update would wait for ever for the old leader to go.
        let end = lease.acquire(|| readiness.set(true)).await;
        gate.open_until(end);
        metrics::lead();
        tokio::select! {
            lost = lease.keep(end, gate) => Err(lost.into()),
            ended = reconciling => ended,
        }
    }
}
