//! Asks the cluster which kinds it serves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::client::{Client, Error};
use kitbag_plan::kinds::Kinds;

/// The discovery document trails a change to a CRD, so one read soon after is not kept.
const LAG: Duration = Duration::from_secs(1);
const MAX_AGE: Duration = Duration::from_secs(30);

/// Reads the discovery document on demand, once for all who ask at the same time.
pub struct Discovery {
    client: Client,
    changed: Mutex<Option<Instant>>,
    latest: tokio::sync::Mutex<Option<(Instant, Arc<Kinds>)>>,
}

impl Discovery {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            changed: Mutex::default(),
            latest: tokio::sync::Mutex::default(),
        }
    }

    /// Notes that a CRD or an APIService has changed.
    pub fn invalidate(&self) {
        *self.changed.lock() = Some(Instant::now());
    }

    /// When a CRD or an APIService last changed.
    pub fn changed(&self) -> Option<Instant> {
        *self.changed.lock()
    }

    /// A recent reading.
    pub async fn kinds(&self) -> Result<Arc<Kinds>, Error> {
        let (asked, changed) = (Instant::now(), self.changed());
        self.read(|read| {
            let settled = changed.is_none_or(|changed| read > changed + LAG);
            read >= asked || (settled && read.elapsed() < MAX_AGE)
        })
        .await
    }

    /// A reading that began after this call did.
    pub async fn fresh(&self) -> Result<Arc<Kinds>, Error> {
        let asked = Instant::now();
        self.read(|read| read >= asked).await
    }

    async fn read(&self, will_do: impl Fn(Instant) -> bool) -> Result<Arc<Kinds>, Error> {
        let mut latest = self.latest.lock().await;
        if let Some((_, kinds)) = latest.as_ref().filter(|(read, _)| will_do(*read)) {
            return Ok(kinds.clone());
        }
        let (began, client) = (Instant::now(), self.client.kube());
        let (version, core, groups) = Box::pin(futures::future::try_join3(
            client.apiserver_version(),
            client.list_core_api_versions_aggregated(),
            client.list_api_groups_aggregated(),
        ))
        .await?;
        let mut kinds = Kinds {
            server_version: version.git_version,
            ..Kinds::default()
        };
        for group in core.items.into_iter().chain(groups.items) {
            kinds.add(group);
        }
        Ok(latest.insert((began, Arc::new(kinds))).1.clone())
    }
}
