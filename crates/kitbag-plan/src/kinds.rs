//! Which kinds a cluster serves.

use kube::core::discovery::v2::APIGroupDiscovery;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::id::{self, Address, ObjectId};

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
    pub resources: Vec<Resource>,
    /// One version of each kind whose objects are stored.
    pub contents: Vec<Resource>,
    /// Groups whose server is down. Nothing is known of their kinds.
    pub stale: BTreeSet<String>,
}

impl Kinds {
    pub fn find(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        self.resources
            .iter()
            .find(|resource| resource.is(api_version, kind))
    }

    pub fn preferred(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.resources
            .iter()
            .find(|resource| resource.kind == kind && resource.group == group)
    }

    pub fn stored(&self) -> &[Resource] {
        &self.contents
    }

    pub fn stale_groups(&self) -> &BTreeSet<String> {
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
}

#[cfg(test)]
impl Kinds {
    /// From `(apiVersion, kind, namespaced)`.
    pub fn of(kinds: &[(&str, &str, bool)]) -> Self {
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

impl Kinds {
    pub fn add(&mut self, group: APIGroupDiscovery) {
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
