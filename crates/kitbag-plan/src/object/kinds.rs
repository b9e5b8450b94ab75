//! The kinds that a cluster serves, and those that a CRD defines.

use std::collections::BTreeSet;

use kube::api::ObjectMeta;
use kube::core::discovery::v2::APIGroupDiscovery;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id::{self, Address, ObjectId};
use super::metadata::{name, namespace};
use crate::json::items;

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
    /// The address of an object of this kind. A cluster-scoped kind ignores the namespace.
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

    /// The address of an object that a list of this kind has returned.
    pub fn address_of(&self, meta: &ObjectMeta) -> Address {
        self.address(namespace(meta), name(meta))
    }

    pub(crate) fn is(&self, api_version: &str, kind: &str) -> bool {
        self.kind == kind && id::split_api_version(api_version) == (&self.group, &self.version)
    }
}

/// One reading of the discovery document.
#[derive(Debug, Default)]
pub struct Kinds {
    pub server_version: String,
    /// Every version of every kind, with each group's preferred version first.
    pub resources: Vec<Resource>,
    /// One version of each kind whose objects can be listed and deleted.
    pub stored: Vec<Resource>,
    /// The groups whose aggregated server is down, so that nothing is known of their kinds.
    pub stale: BTreeSet<String>,
}

impl Kinds {
    pub fn add(&mut self, group: APIGroupDiscovery) {
        let name = group.metadata.unwrap_or_default().name.unwrap_or_default();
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
                    self.stored.push(resource.clone());
                }
                self.resources.push(resource);
            }
        }
    }

    pub fn find(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        self.resources.iter().find(|it| it.is(api_version, kind))
    }

    pub fn preferred(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.resources
            .iter()
            .find(|resource| resource.kind == kind && resource.group == group)
    }

    pub fn is_stale(&self, api_version: &str) -> bool {
        self.stale.contains(id::split_api_version(api_version).0)
    }

    /// Everything that is served, both as `group/version` and as `group/version/Kind`.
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

/// The served versions in a CRD's spec.
pub fn served_versions(spec: &Value) -> Vec<Resource> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    items(&spec["versions"])
        .filter(|version| version["served"] == true)
        .map(|version| Resource {
            group: text(&spec["group"]),
            version: text(&version["name"]),
            kind: text(&spec["names"]["kind"]),
            plural: text(&spec["names"]["plural"]),
            namespaced: spec["scope"] == "Namespaced",
        })
        .collect()
}

#[cfg(test)]
mod fixture {
    use super::*;

    impl Kinds {
        /// Builds the kinds from `(apiVersion, kind, namespaced)`.
        pub(crate) fn of(kinds: &[(&str, &str, bool)]) -> Self {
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
}
