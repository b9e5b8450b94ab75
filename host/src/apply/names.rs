//! Which objects exist, for the kinds that a caller watches in full. Each costs one hash.
//!
//! This spares a request for each object where a collection is too large to list.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::Duration;

use kube::api::{ApiResource, ObjectMeta};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::client::Extent;
use super::id::ObjectId;
use super::live::version;

const CATCHING_UP: Duration = Duration::from_millis(500);

/// By group and kind. A kind is absent until it has been listed.
#[derive(Default)]
pub struct Names(Mutex<HashMap<(String, String), watch::Sender<Listed>>>);

/// The objects of one kind.
#[derive(Default)]
pub struct Listed {
    by_namespace: HashMap<u64, HashSet<u64>>,
    /// The version of the watch's last event.
    reached: Option<u64>,
}

fn hash(text: &str) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(text)
}

impl Listed {
    pub fn set(&mut self, meta: &ObjectMeta, exists: bool) {
        let [namespace, name] =
            [&meta.namespace, &meta.name].map(|text| hash(text.as_deref().unwrap_or_default()));
        let names = self.by_namespace.entry(namespace).or_default();
        if exists {
            names.insert(name);
        } else if names.remove(&name) && names.is_empty() {
            self.by_namespace.remove(&namespace);
        }
    }

    fn neighbours(&self, id: &ObjectId) -> usize {
        let names = self.by_namespace.get(&hash(&id.namespace));
        names.map_or(0, HashSet::len)
    }

    fn has(&self, id: &ObjectId) -> bool {
        let names = self.by_namespace.get(&hash(&id.namespace));
        names.is_some_and(|names| names.contains(&hash(&id.name)))
    }
}

impl Names {
    pub fn replace(&self, kind: &ApiResource, listed: Listed) {
        let key = (kind.group.clone(), kind.kind.clone());
        self.0.lock().entry(key).or_default().send_replace(listed);
    }

    /// Takes in a watch's event.
    pub fn update(&self, kind: &ApiResource, meta: &ObjectMeta, exists: bool) {
        if let Some(listed) = self.0.lock().get(&(kind.group.clone(), kind.kind.clone())) {
            listed.send_modify(|listed| {
                listed.set(meta, exists);
                listed.reached = version(meta.resource_version.as_deref());
            });
        }
    }

    fn of(&self, id: &ObjectId) -> Option<watch::Receiver<Listed>> {
        let key = (id.group.clone(), id.kind.clone());
        self.0.lock().get(&key).map(watch::Sender::subscribe)
    }

    /// Whether the object existed a moment ago.
    pub(super) fn had(&self, id: &ObjectId) -> bool {
        self.of(id).is_some_and(|listed| listed.borrow().has(id))
    }

    /// How many objects shared its kind and namespace a moment ago.
    pub(super) fn neighbours(&self, id: &ObjectId) -> Option<usize> {
        self.of(id).map(|listed| listed.borrow().neighbours(id))
    }

    /// Whether the watch has caught up with a list of the object's collection: it has brought a
    /// later event or, if there was none, it counts as many objects.
    pub(super) async fn agree_with(&self, id: &ObjectId, list: Extent) -> bool {
        let Some(mut listed) = self.of(id) else {
            return false;
        };
        let agreeing = listed.wait_for(|listed| {
            (list.version.is_some() && listed.reached >= list.version)
                || Some(listed.neighbours(id)) == list.count
        });
        matches!(tokio::time::timeout(CATCHING_UP, agreeing).await, Ok(Ok(_)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apply::Address;

    #[tokio::test]
    async fn names_are_trusted_only_once_the_watch_has_caught_up_with_a_list() {
        let (names, address) = (Names::default(), Address::core("Secret", "shop", "a"));
        let (kind, id) = (address.resource(), &address.id);
        let event = |version: &str| ObjectMeta {
            namespace: Some("shop".into()),
            name: Some("a".into()),
            resource_version: Some(version.into()),
            ..ObjectMeta::default()
        };
        assert_eq!(names.neighbours(id), None);
        names.replace(&kind, Listed::default());
        let list = |version, count| Extent {
            version: Some(version),
            count: Some(count),
        };
        assert!(!names.agree_with(id, list(7, 1)).await);

        names.update(&kind, &event("7"), true);
        assert_eq!((names.had(id), names.neighbours(id)), (true, Some(1)));
        assert!(names.agree_with(id, list(6, 0)).await && names.agree_with(id, list(8, 1)).await);
        assert!(!names.agree_with(id, list(8, 2)).await);
        names.update(&kind, &event("9"), false);
        assert_eq!((names.had(id), names.neighbours(id)), (false, Some(0)));
        assert!(!names.had(&Address::core("Secret", "other", "a").id));
    }
}
