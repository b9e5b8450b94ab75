//! Who holds an object, how ours are marked, and when one may be taken.

use crate::plan::Desired;
use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::id::{OWN_GROUP as GROUP, split_api_version};
use crate::plan::{KEEP_MARKS, LIFECYCLE, says_keep};
use crate::progress::Adoption;

pub const OWNER_KIND: &str = "core.rukpak.io/owner-kind";
pub const OWNER_NAME: &str = "core.rukpak.io/owner-name";
const OWNING_INVENTORY: &str = "config.k8s.io/owning-inventory";
pub const RELEASED_BY: &str = "core.rukpak.io/released-by";
/// On a Secret that was spared: the claim that it may be needed to open.
pub const NEEDED_BY: &str = "core.rukpak.io/needed-by";
/// On an install namespace that was made for an owner. Its bundle may come to ship it.
pub const MADE_FOR: &str = "core.rukpak.io/made-for";
/// On an owner and on its objects: which controller serves them.
pub const SHARD: &str = "core.rukpak.io/shard";

/// The objects that one controller watches.
pub struct Scope {
    pub owner_kind: &'static str,
    pub shard: Option<String>,
}

impl Scope {
    pub fn selector(&self, group: &str) -> String {
        let owned = format!("{OWNER_KIND}={}", self.owner_kind);
        match &self.shard {
            // An owner may install another owner, and put that in a shard of its own.
            _ if group == GROUP => owned,
            Some(shard) => format!("{owned},{SHARD}={shard}"),
            None => format!("{owned},!{SHARD}"),
        }
    }
}

/// An empty label counts as none.
pub fn shard_of(meta: &ObjectMeta) -> Option<&str> {
    label(meta, SHARD).filter(|shard| !shard.is_empty())
}

pub fn annotation<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

fn label<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.labels.as_ref()?.get(key).map(String::as_str)
}

/// The annotations by which the object asks to be kept.
pub fn keep_marks(meta: &ObjectMeta) -> impl Iterator<Item = &'static str> {
    (KEEP_MARKS.into_iter()).filter(move |key| annotation(meta, key).is_some_and(says_keep))
}

pub fn is_kept(meta: &ObjectMeta) -> bool {
    keep_marks(meta).next().is_some()
}

/// Whether a reference is one that [`OwnerMetadata`] put there.
pub fn is_anchor(reference: &OwnerReference) -> bool {
    reference.controller == Some(true) && split_api_version(&reference.api_version).0 == GROUP
}

/// Whom an object's metadata names as its holder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    Nobody,
    Inventory(String),
    /// Free for anyone to adopt, and for this owner to take back.
    ReservedFor(String),
    /// A kind and a name.
    Controller(String),
}

impl Holder {
    pub fn of(meta: &ObjectMeta) -> Self {
        let mut references = meta.owner_references.iter().flatten();
        let controller = references.find(|reference| reference.controller == Some(true));
        if let Some(other) = controller.filter(|reference| !is_anchor(reference)) {
            return Self::Controller(format!("{} {}", other.kind, other.name));
        }
        let inventory = annotation(meta, OWNING_INVENTORY)
            .or(controller.map(|reference| reference.name.as_str()))
            .or(label(meta, OWNER_NAME));
        match (
            inventory,
            annotation(meta, RELEASED_BY).or(annotation(meta, MADE_FOR)),
        ) {
            (Some(name), _) => Self::Inventory(name.into()),
            (None, Some(name)) => Self::ReservedFor(name.into()),
            (None, None) => Self::Nobody,
        }
    }

    /// The mildest adoption policy that takes an object from this holder.
    pub fn policy_to_take(&self) -> &'static str {
        match self {
            Self::Nobody | Self::ReservedFor(_) => "AdoptIfNoInventory",
            Self::Inventory(_) | Self::Controller(_) => "AdoptAll",
        }
    }

    pub fn inventory(&self) -> Option<&str> {
        match self {
            Self::Inventory(name) => Some(name),
            _ => None,
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inventory(name) => write!(f, "is owned by {name:?}"),
            Self::Controller(name) => write!(f, "is controlled by {name}"),
            Self::Nobody | Self::ReservedFor(_) => f.write_str("exists and has no owner"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ours,
    Adopt,
    Conflict,
}

impl Adoption {
    pub fn verdict(self, holder: &Holder, owner: &str) -> Verdict {
        match (holder, self) {
            (Holder::Inventory(name) | Holder::ReservedFor(name), _) if name == owner => {
                Verdict::Ours
            }
            (_, Self::All) | (Holder::Nobody | Holder::ReservedFor(_), Self::Unowned) => {
                Verdict::Adopt
            }
            (_, Self::Never) | (Holder::Inventory(_) | Holder::Controller(_), Self::Unowned) => {
                Verdict::Conflict
            }
        }
    }
}

/// What is put on each object of one owner.
#[derive(Clone, Debug)]
pub struct OwnerMetadata {
    pub owner: OwnerReference,
    /// Further labels.
    pub labels: BTreeMap<String, String>,
}

impl OwnerMetadata {
    /// The marks as metadata. An anchored object has an ownerReference, so that the garbage
    /// collector deletes it with its owner.
    pub fn metadata(&self, anchored: bool) -> Value {
        let mut metadata = json!({
            "labels": self.labels,
            "annotations": {OWNING_INVENTORY: self.owner.name},
        });
        metadata["labels"][OWNER_KIND] = self.owner.kind.as_str().into();
        metadata["labels"][OWNER_NAME] = self.owner.name.as_str().into();
        if anchored {
            metadata["ownerReferences"] = json!([self.owner]);
        }
        metadata
    }

    /// Overwrites any marks that the object brought along, but for the shard of another owner.
    pub fn put_on(&self, object: &mut Value, anchored: bool) {
        let group = split_api_version(object["apiVersion"].as_str().unwrap_or_default()).0;
        let is_owner = group == GROUP;
        let (marks, metadata) = (self.metadata(anchored), &mut object["metadata"]);
        let labels = metadata["labels"].as_object_mut();
        let own_shard = labels.and_then(|labels| labels.remove(SHARD));
        for map in ["labels", "annotations"] {
            for (key, value) in marks[map].as_object().into_iter().flatten() {
                metadata[map][key] = value.clone();
            }
        }
        if let Some(shard) = own_shard.filter(|_| is_owner) {
            metadata["labels"][SHARD] = shard;
        }
        if anchored {
            metadata["ownerReferences"] = marks["ownerReferences"].clone();
        }
    }

    /// The shard label that an object with this manifest gets, or null.
    pub fn shard_for(&self, mut manifest: Value) -> Value {
        self.put_on(&mut manifest, false);
        manifest["metadata"]["labels"][SHARD].take()
    }

    /// A merge patch that marks an object and leaves the rest of it alone.
    pub fn patch(&self, manifest: Value, live: &ObjectMeta, anchored: bool) -> Value {
        let mut metadata = self.metadata(anchored);
        let mut references = without_controller(live);
        references.extend(anchored.then_some(&self.owner));
        metadata["ownerReferences"] = json!(references);
        metadata["labels"][SHARD] = self.shard_for(manifest);
        metadata["labels"][RELEASED_BY] = Value::Null;
        metadata["annotations"][RELEASED_BY] = Value::Null;
        metadata["resourceVersion"] = json!(live.resource_version);
        json!({"metadata": metadata})
    }

    /// A merge patch that lets go of an object. A kept one says so, which protects what holds it.
    /// Another owner stays in its shard.
    pub fn release(&self, group: &str, live: &ObjectMeta, kept: bool) -> Value {
        let name = &self.owner.name;
        let mut patch = json!({"metadata": {
            "resourceVersion": live.resource_version,
            "labels": {OWNER_KIND: null, OWNER_NAME: null, RELEASED_BY: name},
            "annotations": {OWNING_INVENTORY: null, RELEASED_BY: name},
            "ownerReferences": without_controller(live),
        }});
        if group != GROUP && label(live, SHARD) == self.labels.get(SHARD).map(String::as_str) {
            patch["metadata"]["labels"][SHARD] = Value::Null;
        }
        if kept {
            patch["metadata"]["annotations"][LIFECYCLE] = "keep".into();
        }
        patch
    }
}

pub fn without_controller(meta: &ObjectMeta) -> Vec<&OwnerReference> {
    let references = meta.owner_references.iter().flatten();
    references
        .filter(|reference| reference.controller != Some(true))
        .collect()
}

impl Desired {
    /// The body to create, with its predecessor's count if the manifest has none.
    pub fn body_with_replicas(&self, replicas: Option<i64>) -> Value {
        let mut body = self.body();
        if let Some((spec, replicas)) = body
            .get_mut("spec")
            .and_then(Value::as_object_mut)
            .zip(replicas)
        {
            spec.entry("replicas").or_insert(replicas.into());
        }
        body
    }

    /// Whether someone has marked the live object `keep`, where its manifest does not.
    pub fn is_kept_by_hand(&self, live: &ObjectMeta) -> bool {
        let annotations = &self.manifest.value()["metadata"]["annotations"];
        keep_marks(live).any(|mark| annotations[mark].as_str() != annotation(live, mark))
    }

    /// Whether the live object may be deleted and created when an immutable field changes.
    pub fn may_replace(&self, live: &ObjectMeta) -> bool {
        self.recreate && !self.id().may_hold_data() && !self.is_kept_by_hand(live)
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Adopt, Conflict, Ours};
    use super::*;

    #[test]
    fn only_another_owner_keeps_a_shard_of_its_own() {
        let marks = OwnerMetadata {
            owner: OwnerReference::default(),
            labels: [(SHARD.into(), "parent".into())].into(),
        };
        let shard = |patch: Value| patch["metadata"]["labels"].get(SHARD).cloned();
        let patched = |api_version: &str, labels: Value| {
            let manifest = json!({"apiVersion": api_version, "metadata": {"labels": labels}});
            shard(marks.patch(manifest, &ObjectMeta::default(), true)).unwrap()
        };
        assert_eq!(patched("v1", json!({SHARD: "own"})), "parent");
        assert_eq!(
            patched("core.rukpak.io/v1alpha1", json!({SHARD: "own"})),
            "own"
        );
        assert_eq!(patched("core.rukpak.io/v1alpha1", json!({})), "parent");

        let live = ObjectMeta {
            labels: Some(marks.labels.clone()),
            ..ObjectMeta::default()
        };
        assert_eq!(shard(marks.release("", &live, false)), Some(Value::Null));
        assert_eq!(shard(marks.release(GROUP, &live, false)), None);
    }

    /// Another value would have every installed object written again.
    #[test]
    fn the_marks_hash_is_that_of_format_1() {
        let owner = json!({"apiVersion": "core.rukpak.io/v1alpha1", "kind": "BundleInstance", "name": "shop", "uid": "1", "controller": true});
        let marks = OwnerMetadata {
            owner: serde_json::from_value(owner).unwrap(),
            labels: [(SHARD.into(), "a".into())].into(),
        };
        let hash = |anchored| json!(crate::Hash::of(&marks.metadata(anchored)));
        assert_eq!(hash(false), 2929855815065311783_u64);
        assert_eq!(hash(true), 17152014608663184409_u64);
    }

    #[test]
    fn each_policy_treats_each_holder_as_documented() {
        let reference = |api_version: &str, name: &str| json!([{"apiVersion": api_version, "kind": "K", "name": name, "uid": "1", "controller": true}]);
        let cases = [
            (
                json!({"annotations": {OWNING_INVENTORY: "me"}}),
                [Ours, Ours, Ours],
            ),
            (json!({"labels": {OWNER_NAME: "me"}}), [Ours, Ours, Ours]),
            (
                json!({"ownerReferences": reference("core.rukpak.io/v1alpha1", "me")}),
                [Ours, Ours, Ours],
            ),
            (
                json!({"annotations": {RELEASED_BY: "me"}}),
                [Ours, Ours, Ours],
            ),
            (json!({}), [Conflict, Adopt, Adopt]),
            (
                json!({"annotations": {RELEASED_BY: "you"}}),
                [Conflict, Adopt, Adopt],
            ),
            (
                json!({"annotations": {OWNING_INVENTORY: "you"}}),
                [Conflict, Conflict, Adopt],
            ),
            (
                json!({"annotations": {OWNING_INVENTORY: "you", RELEASED_BY: "me"}}),
                [Conflict, Conflict, Adopt],
            ),
            (
                json!({"ownerReferences": reference("apps/v1", "me")}),
                [Conflict, Conflict, Adopt],
            ),
        ];
        for (meta, expected) in cases {
            let holder = Holder::of(&serde_json::from_value(meta.clone()).unwrap());
            let policies = [Adoption::Never, Adoption::Unowned, Adoption::All];
            assert_eq!(
                policies.map(|policy| policy.verdict(&holder, "me")),
                expected,
                "{meta}"
            );
        }
    }
}
