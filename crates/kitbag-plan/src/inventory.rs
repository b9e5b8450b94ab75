//! Every object that an owner may have written. It grows before a write and shrinks after a delete.
//!
//! Its serialised form is stored, so fields may be added with a default but never changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::id::{Address, ObjectId};
use crate::order;
use crate::plan::{Desired, Plan};

/// 64 bits of a SHA-256: enough to notice a change, and small enough to store for each object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hash(u64);

impl Hash {
    pub fn of(value: &impl Serialize) -> Self {
        let digest = Sha256::digest(serde_json::to_vec(value).unwrap_or_default());
        Self(
            digest
                .iter()
                .take(8)
                .fold(0, |hash, byte| hash << 8 | u64::from(*byte)),
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(deserialize_with = "super::id::of_one_object")]
    pub address: Address,
    pub wave: i32,
    pub keep: bool,
    pub hook: bool,
    /// It has been ours in this rollout, so whoever has it now took it, and keeps it.
    pub claimed: bool,
    pub written: Option<Written>,
    /// Whether a task succeeded, once it has ended.
    pub ending: Option<bool>,
    pub last_action: Option<Action>,
    /// As in the plan.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guards_data: bool,
    /// Its `replicas` are with an autoscaler, and come back to us when that is gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub autoscaled: bool,
    /// For a StatefulSet: its last count, since a smaller successor would shed claims.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    /// For a Secret that a post-hook has written to: the bundle's own values at that time.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub data_at_hook: BTreeMap<String, Hash>,
    /// For a Secret: a claim that it may be needed to open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needed_by: Option<String>,
    /// It depends on an object that is being removed, and has a second owner until that is gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shielded: bool,
    /// It was there before the rollout, so that a create is not worth trying.
    #[serde(skip)]
    pub found: bool,
    /// A later fingerprint than the written one, which proved to be no drift.
    #[serde(skip)]
    pub verified: Option<Hash>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Created,
    Configured,
    Adopted,
    Recreated,
    Unchanged,
}

impl Action {
    /// The name in `status.objects[].action`, in Events and in metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "Created",
            Self::Configured => "Configured",
            Self::Adopted => "Adopted",
            Self::Recreated => "Recreated",
            Self::Unchanged => "Unchanged",
        }
    }
}

/// How an object was left by our last write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Written {
    pub uid: Hash,
    pub manifest: Hash,
    pub marks: Hash,
    pub fields: Hash,
    pub own_fields: Hash,
    pub anchored: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Vec<Entry>")]
pub struct Inventory(BTreeMap<ObjectId, Entry>);

impl Inventory {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.values()
    }

    /// Lets the rollout adopt any object again.
    pub fn reopen_adoption(&mut self) {
        self.0.values_mut().for_each(|entry| entry.claimed = false);
    }

    /// Has each object written again, since it may bear a later write than the one recorded. Its
    /// metadata would not show that, if only values differ.
    pub fn force_reapply(&mut self) {
        let writes = self
            .0
            .values_mut()
            .filter_map(|entry| entry.written.as_mut());
        writes.for_each(|written| written.marks = Hash(0));
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Entry> {
        self.0.get(id)
    }

    pub fn get_mut(&mut self, id: &ObjectId) -> Option<&mut Entry> {
        self.0.get_mut(id)
    }

    pub fn get_or_add(&mut self, address: &Address) -> &mut Entry {
        let entry = self.0.entry(address.id.clone());
        entry.or_insert_with(|| Entry::unwritten(address.clone()))
    }

    pub fn remove(&mut self, id: &ObjectId) {
        self.0.remove(id);
    }

    /// Adds an object, or notes what the plan now says of it. Returns whether it is new.
    pub fn record(&mut self, object: &Desired) -> bool {
        let known = self.0.remove(object.id());
        let entry = Entry {
            address: object.address.clone(),
            wave: object.wave,
            keep: object.keep,
            hook: object.hook.is_some(),
            guards_data: object.guards_data,
            ..known
                .clone()
                .unwrap_or_else(|| Entry::unwritten(object.address.clone()))
        };
        self.0.insert(object.id().clone(), entry);
        known.is_none()
    }
}

impl Plan {
    /// Whether it has objects that were written for an earlier plan. Cluster-scoped ones, which
    /// installations in two namespaces often share, count only if it has no others.
    pub fn continues(&self, inventory: &Inventory) -> bool {
        let ids = || self.objects.iter().map(Desired::id);
        let has_namespaced = ids().any(|id| !id.namespace.is_empty());
        (ids().filter(|id| !id.namespace.is_empty() || !has_namespaced)).any(|id| {
            inventory
                .get(id)
                .is_some_and(|entry| entry.written.is_some())
        })
    }
}

impl Entry {
    /// Its step in a deletion. A shielded object waits for all that it may depend on.
    pub fn teardown_step(&self) -> impl Ord + use<> {
        let wave = if self.shielded { i32::MIN } else { self.wave };
        order::teardown(&self.address.id, wave)
    }

    pub fn unwritten(address: Address) -> Self {
        Self {
            address,
            wave: 0,
            keep: false,
            hook: false,
            claimed: false,
            written: None,
            ending: None,
            last_action: None,
            guards_data: false,
            autoscaled: false,
            replicas: None,
            data_at_hook: BTreeMap::new(),
            needed_by: None,
            shielded: false,
            found: false,
            verified: None,
        }
    }
}

impl From<Vec<Entry>> for Inventory {
    fn from(entries: Vec<Entry>) -> Self {
        Self(
            entries
                .into_iter()
                .map(|entry| (entry.address.id.clone(), entry))
                .collect(),
        )
    }
}

impl Serialize for Inventory {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.entries())
    }
}
