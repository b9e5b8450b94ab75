//! An index of the objects that exist, for the kinds that are watched across the cluster.
//!
//! Preflight uses it to skip the GET for an object that is known to be absent. It holds one hash
//! for each object.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use kube::api::{ApiResource, ObjectMeta};
use parking_lot::Mutex;

use super::id::ObjectId;
use super::metadata::{name, namespace, version};

/// The index, keyed by group and kind. A kind enters it with its first complete list.
#[derive(Default)]
pub struct ExistenceIndex(Mutex<HashMap<(String, String), Listed>>);

/// The objects of one kind.
#[derive(Default)]
pub struct Listed {
    hasher: RandomState,
    hashes: HashSet<u64>,
    /// The resource version of the watch's last event, or `None` if the watch has failed since.
    reached: Option<u64>,
}

impl Listed {
    pub fn set(&mut self, meta: &ObjectMeta, exists: bool) {
        let hash = self.hasher.hash_one((namespace(meta), name(meta)));
        if exists {
            self.hashes.insert(hash);
        } else {
            self.hashes.remove(&hash);
        }
    }

    fn has(&self, id: &ObjectId) -> bool {
        (self.hashes).contains(&self.hasher.hash_one((&*id.namespace, &*id.name)))
    }
}

impl ExistenceIndex {
    pub fn replace(&self, kind: &ApiResource, listed: Listed) {
        let key = (kind.group.clone(), kind.kind.clone());
        self.0.lock().insert(key, listed);
    }

    /// Records a watch event.
    pub fn update(&self, kind: &ApiResource, meta: &ObjectMeta, exists: bool) {
        self.with((&kind.group, &kind.kind), |listed| {
            listed.set(meta, exists);
            listed.reached = version(meta.resource_version.as_deref());
        });
    }

    /// Records that a kind's watch has failed, so that it proves no absence until its next event.
    pub fn mark_stale(&self, kind: &ApiResource) {
        self.with((&kind.group, &kind.kind), |listed| listed.reached = None);
    }

    /// Whether the object existed when the watch last reported.
    pub fn had(&self, id: &ObjectId) -> bool {
        self.with(id.group_kind(), |listed| listed.has(id)) == Some(true)
    }

    /// Whether the object was absent at some time after `asker` was last written. The server
    /// numbers the writes of all kinds in one sequence, so an event with a later version proves it.
    pub fn lacked(&self, id: &ObjectId, asker: &ObjectMeta) -> bool {
        let Some(asked) = version(asker.resource_version.as_deref()) else {
            return false;
        };
        let lacks = |listed: &mut Listed| listed.reached > Some(asked) && !listed.has(id);
        self.with(id.group_kind(), lacks) == Some(true)
    }

    fn with<T>(&self, kind: (&str, &str), work: impl FnOnce(&mut Listed) -> T) -> Option<T> {
        let key = (kind.0.into(), kind.1.into());
        self.0.lock().get_mut(&key).map(work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Address;

    #[test]
    fn absence_is_known_only_from_a_watch_that_has_passed_the_asker() {
        let [a, b] = ["a", "b"].map(|name| Address::core("Secret", "shop", name));
        let (names, kind) = (ExistenceIndex::default(), a.resource());
        let at = |version: &str| ObjectMeta {
            namespace: Some("shop".into()),
            name: Some("a".into()),
            resource_version: Some(version.into()),
            ..ObjectMeta::default()
        };
        assert!(!names.lacked(&b.id, &at("6")));
        names.replace(&kind, Listed::default());
        assert!(!names.lacked(&b.id, &at("6")));

        names.update(&kind, &at("7"), true);
        assert!(names.had(&a.id) && !names.lacked(&a.id, &at("6")));
        assert!(names.lacked(&b.id, &at("6")) && !names.lacked(&b.id, &at("8")));
        assert!(!names.lacked(&b.id, &at("opaque")));
        names.update(&kind, &at("9"), false);
        assert!(!names.had(&a.id) && names.lacked(&a.id, &at("8")));
        names.mark_stale(&kind);
        assert!(!names.lacked(&a.id, &at("8")));
    }
}
