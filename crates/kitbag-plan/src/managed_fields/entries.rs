//! The field managers that kitbag tells apart, and accessors for the entries of `managedFields`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::api::ObjectMeta;
use serde_json::Value;

use super::field_set::{Set, union};
use crate::Hash;

/// The field manager of a bundle's objects.
pub const MANAGER: &str = "kitbag";
/// The field manager of what was written while a hook ran.
pub(super) const HOOK_MANAGER: &str = "kitbag-hook";
/// The managers of Helm, Flux and Argo CD, whose fields kitbag takes when it adopts an object.
const FORMER_TOOLS: [&str; 6] = [
    "before-first-apply",
    "helm",
    "helm-controller",
    "kustomize-controller",
    "argocd-controller",
    "argocd-application-controller",
];
pub(super) const REPLICAS: [&str; 2] = ["f:spec", "f:replicas"];
/// The fields by which a person controls one of kitbag's own objects, even one in a bundle.
pub(super) const CONTROLS: [&[&str]; 4] = [
    &["f:spec", "f:suspend"],
    &["f:spec", "f:pinnedRevision"],
    &["f:metadata", "f:annotations", RENDER_REQUESTED_AT],
    &["f:metadata", "f:annotations", SKIP_DELETE_HOOKS],
];
const RENDER_REQUESTED_AT: &str = "f:core.rukpak.io/render-requested-at";
const SKIP_DELETE_HOOKS: &str = "f:core.rukpak.io/skip-delete-hooks";

/// Why an existing object is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteReason {
    Adoption,
    Change,
    Repair,
}

pub(super) fn entries(meta: &ObjectMeta) -> impl Iterator<Item = (&ManagedFieldsEntry, &Set)> {
    let all = meta.managed_fields.iter().flatten();
    all.filter_map(|entry| Some((entry, fields_of(entry)?)))
}

/// An entry's set of fields, or `None` if the entry is about the status.
pub(super) fn fields_of(entry: &ManagedFieldsEntry) -> Option<&Set> {
    let is_status = entry.subresource.as_deref() == Some("status");
    let fields = entry.fields_v1.as_ref().filter(|_| !is_status)?;
    fields.0.as_object()
}

pub(super) fn manager(entry: &ManagedFieldsEntry) -> &str {
    entry.manager.as_deref().unwrap_or_default()
}

pub(super) fn is_apply(entry: &ManagedFieldsEntry) -> bool {
    entry.operation.as_deref() == Some("Apply")
}

/// Whether kitbag takes the entry's fields in a write for this reason.
pub(super) fn is_taken(entry: &ManagedFieldsEntry, reason: WriteReason) -> bool {
    let name = manager(entry);
    name.starts_with("kubectl") || (reason == WriteReason::Adoption && FORMER_TOOLS.contains(&name))
}

pub(super) fn own_set(meta: &ObjectMeta) -> Set {
    let mut ours = Set::new();
    for (_, set) in entries(meta).filter(|(entry, _)| manager(entry) == MANAGER) {
        union(&mut ours, set);
    }
    ours
}

pub(super) fn with_fields(entry: &ManagedFieldsEntry, set: Set) -> Option<ManagedFieldsEntry> {
    (!set.is_empty()).then(|| ManagedFieldsEntry {
        fields_v1: Some(FieldsV1(set.into())),
        ..entry.clone()
    })
}

pub(super) fn apply_entry(manager: &str, api_version: String, set: Set) -> ManagedFieldsEntry {
    ManagedFieldsEntry {
        manager: Some(manager.into()),
        operation: Some("Apply".into()),
        api_version: Some(api_version),
        fields_type: Some("FieldsV1".into()),
        fields_v1: Some(FieldsV1(set.into())),
        ..ManagedFieldsEntry::default()
    }
}

/// A hash that changes whenever a field outside the status is added, removed or changes manager.
pub(crate) fn fingerprint(meta: &ObjectMeta) -> Hash {
    let mut sets = Vec::from_iter(entries(meta).map(|(entry, set)| (manager(entry), set)));
    // The server sorts the entries by time, which must not affect the hash.
    sets.sort_by_key(|(manager, _)| *manager);
    Hash::of(&sets)
}

/// A hash that changes when kitbag loses a field, other than the two that controllers are expected
/// to take. Values cannot show such a loss, because a removed `false` looks like an omitted one.
pub fn own_fingerprint(meta: &ObjectMeta) -> Hash {
    fn strip(set: &mut Set) {
        set.retain(|key, _| key != "f:replicas" && key != "f:caBundle");
        let children = set.values_mut().filter_map(Value::as_object_mut);
        children.for_each(strip);
    }
    let mut ours = own_set(meta);
    strip(&mut ours);
    Hash::of(&ours)
}

/// Whether kitbag has written to the object since its owner was deleted, to the second.
pub fn is_written_since(meta: &ObjectMeta, owner: &ObjectMeta) -> bool {
    entries(meta)
        .any(|(entry, _)| manager(entry) == MANAGER && entry.time >= owner.deletion_timestamp)
}
