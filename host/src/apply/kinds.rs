//! Which kinds a cluster serves.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::id::{self, Address, ObjectId};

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
    pub(super) resources: Vec<Resource>,
    /// One version of each kind whose objects are stored.
    pub(super) contents: Vec<Resource>,
    /// Groups whose server is down. Nothing is known of their kinds.
    pub(super) stale: BTreeSet<String>,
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

    pub(super) fn stored(&self) -> &[Resource] {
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
