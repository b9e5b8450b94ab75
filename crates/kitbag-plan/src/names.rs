//! Which objects exist, for the kinds that a caller watches in full. Each costs one hash.
//!
//! On a busy cluster this spares the requests that would only find that something is absent.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use kube::api::{ApiResource, ObjectMeta};
use parking_lot::Mutex;

use crate::id::ObjectId;
use crate::live::version;

/// By group and kind. A kind is absent until it has been listed.
#[derive(Default)]
pub struct Names(Mutex<HashMap<(String, String), Listed>>);

/// The objects of one kind.
#[derive(Default)]
pub struct Listed {
    hasher: RandomState,
    hashes: HashSet<u64>,
    /// The version of the watch's last event, unless it has failed since.
    reached: Option<u64>,
}

impl Listed {
    pub fn set(&mut self, meta: &ObjectMeta, exists: bool) {
        let [namespace, name] =
            [&meta.namespace, &meta.name].map(|text| text.as_deref().unwrap_or_default());
        let hash = self.hasher.hash_one((namespace, name));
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

impl Names {
    pub fn replace(&self, kind: &ApiResource, listed: Listed) {
        let key = (kind.group.clone(), kind.kind.clone());
        self.0.lock().insert(key, listed);
    }

    /// Takes in a watch's event.
    pub fn update(&self, kind: &ApiResource, meta: &ObjectMeta, exists: bool) {
        self.with((&kind.group, &kind.kind), |listed| {
            listed.set(meta, exists);
            listed.reached = version(meta.resource_version.as_deref());
        });
    }

    /// For a watch that has failed.
    pub fn force_reapply(&self, kind: &ApiResource) {
        self.with((&kind.group, &kind.kind), |listed| listed.reached = None);
    }

    /// Whether the object existed a moment ago.
    pub fn had(&self, id: &ObjectId) -> bool {
        self.with(id.group_kind(), |listed| listed.has(id)) == Some(true)
    }

    /// Whether the object was absent at some time after `asker` was last written. The server numbers
    /// the writes of all kinds in one sequence, so an event with a later version proves that.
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
        let (names, kind) = (Names::default(), a.resource());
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
        names.force_reapply(&kind);
        assert!(!names.lacked(&a.id, &at("8")));
    }
}
