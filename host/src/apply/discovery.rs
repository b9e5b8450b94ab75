//! Which kinds the cluster serves.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::core::discovery::v2::APIGroupDiscovery;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::client::{Client, Error, within_deadline};
use super::id::{self, Address, ObjectId};

/// The discovery document trails a change to a CRD, so one read soon after is not kept.
const LAG: Duration = Duration::from_secs(1);
const MAX_AGE: Duration = Duration::from_secs(30);

/// One kind in one version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    /// Ignores the namespace if the kind has none.
    pub fn address(&self, namespace: &str, name: &str) -> Address {
        Address {
            id: ObjectId {
                group: self.group.clone(),
                kind: self.kind.clone(),
                namespace: if self.namespaced { namespace } else { "" }.into(),
                name: name.into(),
            },
            version: self.version.clone(),
            plural: self.plural.clone(),
        }
    }

    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.kind == kind && id::split_api_version(api_version) == (&self.group, &self.version)
    }
}

/// One reading of the discovery document.
#[derive(Debug, Default)]
pub struct Kinds {
    pub server_version: String,
    /// Each group's preferred version first.
    resources: Vec<Resource>,
    /// One version of each kind whose objects are stored in a namespace.
    contents: Vec<Resource>,
    /// Groups whose server is down. Nothing is known of their kinds.
    stale: BTreeSet<String>,
}

impl Kinds {
    pub fn find(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        self.resources
            .iter()
            .find(|resource| resource.is(api_version, kind))
    }

    pub(super) fn preferred(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.resources
            .iter()
            .find(|resource| resource.kind == kind && resource.group == group)
    }

    pub(super) fn namespace_contents(&self) -> &[Resource] {
        &self.contents
    }

    pub(super) fn stale_groups(&self) -> &BTreeSet<String> {
        &self.stale
    }

    pub fn is_stale(&self, api_version: &str) -> bool {
        self.stale.contains(id::split_api_version(api_version).0)
    }

    /// Both `group/version` and `group/version/Kind`.
    pub fn api_versions(&self) -> Vec<String> {
        let mut all = BTreeSet::new();
        for resource in &self.resources {
            let api_version = id::api_version(&resource.group, &resource.version);
            all.insert(format!("{api_version}/{}", resource.kind));
            all.insert(api_version);
        }
        all.into_iter().collect()
    }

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
                let stored = resource.namespaced && can("list") && can("delete");
                if stored && listed.insert(resource.plural.clone()) {
                    self.contents.push(resource.clone());
                }
                self.resources.push(resource);
            }
        }
    }
}

#[cfg(test)]
impl Kinds {
    /// From `(apiVersion, kind, namespaced)`.
    pub(super) fn of(kinds: &[(&str, &str, bool)]) -> Self {
        let resource = |&(api_version, kind, namespaced): &(&str, &str, bool)| {
            let (group, version) = id::split_api_version(api_version);
            Resource {
                group: group.into(),
                version: version.into(),
                kind: kind.into(),
                plural: format!("{}s", kind.to_lowercase()),
                namespaced,
            }
        };
        Self {
            resources: kinds.iter().map(resource).collect(),
            ..Self::default()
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
        let (version, core, groups) = within_deadline(Box::pin(futures::future::try_join3(
            client.apiserver_version(),
            client.list_core_api_versions_aggregated(),
            client.list_api_groups_aggregated(),
        )))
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
