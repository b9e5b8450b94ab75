//! Asks the cluster which kinds it serves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kitbag_plan::Kinds;
use parking_lot::Mutex;

use crate::error::Result;
use crate::request::Client;

/// The discovery document lags behind a change to a CRD, so a read within this time is not reused.
const LAG: Duration = Duration::from_secs(1);
const MAX_AGE: Duration = Duration::from_secs(30);

/// Reads the discovery document on demand. Callers that ask at the same time share one read.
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

    /// The kinds from a recent read.
    pub async fn kinds(&self) -> Result<Arc<Kinds>> {
        let (asked, changed) = (Instant::now(), self.changed());
        self.read(|read| {
            let settled = changed.is_none_or(|changed| read > changed + LAG);
            read >= asked || (settled && read.elapsed() < MAX_AGE)
        })
        .await
    }

    /// The kinds from a read that began after this call did.
    pub async fn fresh(&self) -> Result<Arc<Kinds>> {
        let asked = Instant::now();
        self.read(|read| read >= asked).await
    }

    async fn read(&self, is_recent: impl Fn(Instant) -> bool) -> Result<Arc<Kinds>> {
        let mut latest = self.latest.lock().await;
        if let Some((_, kinds)) = latest.as_ref().filter(|(read, _)| is_recent(*read)) {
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
