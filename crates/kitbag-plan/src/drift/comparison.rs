//! Compares a live object with its plan and with the last write that the inventory records.

use kube::api::ObjectMeta;
use serde_json::Value;

use super::body::{Found, Scaling};
use crate::json::fields;
use crate::managed_fields::{has_edits, is_placeholder, own_fingerprint};
use crate::{Deletion, Desired, Entry, Hash, Health, Live, OwnerMetadata, State, Written};

/// What one object should be, and what its owner last wrote.
pub struct Comparison<'a> {
    pub object: &'a Desired,
    pub entry: &'a Entry,
    pub owner: &'a OwnerMetadata,
    pub deletion: Deletion,
}

impl Comparison<'_> {
    fn owner_hash(&self) -> Hash {
        let has_reference = self.deletion.wants_owner_reference(self.object, None);
        Hash::of(&self.owner.metadata(has_reference))
    }

    /// The record of a write that left the object with this metadata.
    pub fn written(&self, live: &Live, meta: &ObjectMeta) -> Written {
        Written {
            uid: live.uid,
            manifest: self.object.hash,
            owner_metadata: self.owner_hash(),
            fields: live.fields,
            own_fields: own_fingerprint(meta),
            has_owner_reference: self.deletion.wants_owner_reference(self.object, Some(meta)),
        }
    }

    /// The last write, if it had the manifest and the owner metadata that are wanted now.
    pub fn current_write(&self) -> Option<Written> {
        let written = self.entry.written?;
        (written.manifest == self.object.hash && written.owner_metadata == self.owner_hash())
            .then_some(written)
    }

    /// Whether the watch's summary alone proves that the object needs no write.
    pub fn is_in_sync(&self, live: &Live, scaling: Scaling) -> bool {
        let is_untouched = |written: Written| {
            written.uid == live.uid
                && [Some(written.fields), self.entry.verified].contains(&Some(live.fields))
        };
        !live.terminating
            && scaling != Scaling::Reclaimed
            && live.holder.inventory() == Some(&self.owner.owner.name)
            && self.current_write().is_some_and(is_untouched)
    }

    /// The body to apply over an object that was read in full, or `None` if it needs no write.
    pub fn body_if_drifted(&self, found: &Found<'_>) -> Option<Value> {
        let (object, meta) = (self.object, found.meta);
        let (mut body, contested) = found.body_to_apply(object, self.entry);
        let has_reference = self.deletion.wants_owner_reference(object, Some(meta));
        self.owner.put_on(&mut body, has_reference);
        let is_edited =
            !object.create_only && (contested || has_edits(meta, &object.address, &body));
        let is_same_write = self.current_write().is_some_and(|it| {
            (it.uid, it.own_fields, it.has_owner_reference)
                == (found.live.uid, own_fingerprint(meta), has_reference)
        });
        (!is_same_write || is_edited || !covers(found.json, &body)).then_some(body)
    }

    /// The health of an absent Job or Pod that ran and then expired, or `None` if it must be
    /// created. `last` is its state when the watch saw it deleted.
    pub fn expired(&self, last: Option<&Live>) -> Option<Health> {
        if !self.entry.has_manifest(self.object) || !self.object.expires() {
            return None;
        }
        let succeeded = match last {
            Some(last) => self.entry.succeeded.or(last.health.succeeded())?,
            // If it ended unobserved, it counts as a success, because running it twice does more
            // harm.
            None => self.entry.succeeded.unwrap_or(true),
        };
        Some(match succeeded {
            true => Health::current(),
            false => Health::new(State::Failed, "it failed, and has expired"),
        })
    }
}

/// Whether `live` has every value of `desired`. The answer may be a false no where the server
/// spells a value differently, which only costs an apply that changes nothing.
pub(super) fn covers(live: &Value, desired: &Value) -> bool {
    match (live, desired) {
        (_, Value::Object(map)) => map.iter().all(|(key, value)| match key.as_str() {
            // The server normalises quantities, so only their presence is compared. A changed one
            // would have another manager.
            "limits" | "requests" | "hard" if value.is_object() => {
                fields(value).all(|(name, _)| !live[key][name].is_null())
            }
            _ => covers(&live[key], value),
        }),
        (Value::Array(live), Value::Array(desired)) => {
            live.len() == desired.len() && live.iter().zip(desired).all(|(a, b)| covers(a, b))
        }
        (Value::Null, _) => is_placeholder(desired) || *desired == false || *desired == 0,
        _ => live == desired,
    }
}
