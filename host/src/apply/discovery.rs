//! Asks the cluster which kinds it serves.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::core::discovery::v2::APIGroupDiscovery;
use parking_lot::Mutex;

use super::client::{Client, Error};
use super::kinds::{Kinds, Resource};

/// The discovery document trails a change to a CRD, so one read soon after is not kept.
const LAG: Duration = Duration::from_secs(1);
const MAX_AGE: Duration = Duration::from_secs(30);

impl Kinds {
    fn add(&mut self, group: APIGroupDiscovery) {
        let name = group
            .metadata
            .and_then(|meta| meta.name)
            .unwrap_or_default();
        let mut listed = BTreeSet::new();
        for version in group.versions {
            if version.freshness.as_deref() == Some("Stale") {
                self.stale.insert(name.clone());
            }
            for found in version.resources {
                let kind = found.response_kind.and_then(|response| response.kind);
                let (Some(kind), Some(plural)) = (kind, found.resource) else {
                    continue;
                };
                let resource = Resource {
                    group: name.clone(),
                    version: version.version.clone().unwrap_or_default(),
                    kind,
                    plural,
                    namespaced: found.scope.as_deref() == Some("Namespaced"),
                };
                let can = |verb: &str| found.verbs.iter().any(|offered| offered == verb);
                let stored = can("list") && can("delete");
                if stored && listed.insert(resource.plural.clone()) {
                    self.contents.push(resource.clone());
                }
                self.resources.push(resource);
            }
        }
    }
}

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
