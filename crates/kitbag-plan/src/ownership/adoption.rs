//! Decides whether an owner may write an object that exists.

use serde::{Deserialize, Serialize};

use super::holder::Holder;
use crate::managed_fields::WriteReason;
use crate::{Cause, Desired, Entry, Live, Obstacle};

/// Which objects of others a rollout may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Adoption {
    #[default]
    Never,
    Unowned,
    All,
}

impl Adoption {
    /// Decides whether `owner` may write `object` over `live`, and what kind of write that is.
    pub fn check(
        self,
        owner: &str,
        object: &Desired,
        entry: &Entry,
        live: &Live,
    ) -> Result<WriteReason, Obstacle> {
        let (id, holder) = (object.id(), &live.holder);
        if live.terminating {
            return Err(Obstacle::terminating(id));
        }
        let is_reserved = matches!(holder, Holder::ReservedFor(name) if name == owner);
        let (is_allowed, needed) = match holder {
            _ if is_reserved || entry.is_held_by(owner, live) => {
                return Ok(match entry.has_manifest(object) {
                    true => WriteReason::Repair,
                    false => WriteReason::Change,
                });
            }
            Holder::Nobody | Holder::ReservedFor(_) => (self != Self::Never, "AdoptIfNoInventory"),
            Holder::Inventory(_) | Holder::Controller(_) => (self == Self::All, "AdoptAll"),
        };
        let message = match (entry.acquired, is_allowed) {
            // A rollout adopts an object at most once, so that two owners cannot fight over it.
            (true, _) => format!("{id} {holder} (it was taken after it was installed)"),
            (false, false) => format!("{id} {holder} (adoptionPolicy: {needed} would take it)"),
            (false, true) => return Ok(WriteReason::Adoption),
        };
        Err(Obstacle::new(Cause::Conflict, message))
    }
}

impl Entry {
    /// Whether the live object belongs to `owner`. An object that the owner wrote still does after
    /// someone has stripped its owner labels and annotations.
    pub fn is_held_by(&self, owner: &str, live: &Live) -> bool {
        match &live.holder {
            Holder::Nobody => self.written.is_some_and(|written| written.uid == live.uid),
            holder => holder.inventory() == Some(owner),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::object::metadata::{OWNER_NAME, OWNING_INVENTORY, RELEASED_BY};
    use crate::tests::{desired, live, written_entry};

    /// The verdicts of the policies `Never`, `Unowned` and `All`.
    fn verdicts(entry: &Entry, metadata: &Value) -> String {
        let (object, live) = (desired("ConfigMap", json!({})), live("ConfigMap", metadata));
        let verdict = |policy: Adoption| match policy.check("me", &object, entry, &live) {
            Ok(reason) => format!("{reason:?}"),
            Err(obstacle) => format!("{:?}", obstacle.cause),
        };
        [Adoption::Never, Adoption::Unowned, Adoption::All]
            .map(verdict)
            .join(" ")
    }

    #[test]
    fn each_policy_treats_each_holder_as_documented() {
        let reference = |api_version: &str| json!({"ownerReferences": [{"apiVersion": api_version, "kind": "K", "name": "me", "uid": "1", "controller": true}]});
        let ours = "Change Change Change";
        let (unowned, owned) = ("Conflict Adoption Adoption", "Conflict Conflict Adoption");
        for (metadata, expected) in [
            (json!({"annotations": {OWNING_INVENTORY: "me"}}), ours),
            (json!({"labels": {OWNER_NAME: "me"}}), ours),
            (reference("core.rukpak.io/v1alpha1"), ours),
            (json!({"annotations": {RELEASED_BY: "me"}}), ours),
            (json!({}), unowned),
            (json!({"annotations": {RELEASED_BY: "you"}}), unowned),
            (json!({"annotations": {OWNING_INVENTORY: "you"}}), owned),
            (
                json!({"annotations": {OWNING_INVENTORY: "you", RELEASED_BY: "me"}}),
                owned,
            ),
            (reference("apps/v1"), owned),
        ] {
            assert_eq!(
                verdicts(&Entry::default(), &metadata),
                expected,
                "{metadata}"
            );
        }
    }

    #[test]
    fn an_installed_object_stays_ours_without_labels_but_is_not_taken_back() {
        let installed = live("ConfigMap", &json!({"uid": "1"}));
        let entry = written_entry(&desired("ConfigMap", json!({})), &installed);
        let deleted = json!({"uid": "1", "deletionTimestamp": "2026-01-01T00:00:00Z"});
        for (metadata, expected) in [
            (json!({"uid": "1"}), "Repair"),
            (json!({"uid": "2"}), "Conflict"),
            (
                json!({"uid": "1", "labels": {OWNER_NAME: "you"}}),
                "Conflict",
            ),
            (deleted, "Terminating"),
        ] {
            assert_eq!(
                verdicts(&entry, &metadata),
                [expected; 3].join(" "),
                "{metadata}"
            );
        }
    }
}
