//! What `managedFields` says of an object: whether it has drifted, which fields to take from
//! kubectl, and which to leave to other controllers.
//!
//! Whoever changes or removes a field takes it out of our set. So an object whose sets are as we
//! left them has not drifted, and its metadata alone shows that.

mod hooks;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::api::ObjectMeta;
use serde_json::{Value, json};

pub use self::hooks::{HookWrites, credit_to_hooks, has_hook_writes};
use crate::field_set::{self, Set, extract, extract_unset, has_key, is_placeholder, union};
use crate::id::Address;
use crate::inventory::Hash;
use crate::ownership::keep_marks;
use crate::plan::KEEP_MARKS;

pub const MANAGER: &str = "kitbag";
/// Holds what was written while a hook ran.
const HOOK_MANAGER: &str = "kitbag-hook";
/// The tools whose fields become ours when we adopt an object: Helm, Flux and Argo CD.
const FORMER_TOOLS: [&str; 6] = [
    "before-first-apply",
    "helm",
    "helm-controller",
    "kustomize-controller",
    "argocd-controller",
    "argocd-application-controller",
];
const REPLICAS: [&str; 2] = ["f:spec", "f:replicas"];
/// The fields by which a person steers one of kitbag's own objects, even one that a bundle holds.
const CONTROLS: [&[&str]; 4] = [
    &["f:spec", "f:suspend"],
    &["f:spec", "f:pinnedRevision"],
    &[
        "f:metadata",
        "f:annotations",
        "f:core.rukpak.io/render-requested-at",
    ],
    &[
        "f:metadata",
        "f:annotations",
        "f:core.rukpak.io/skip-delete-hooks",
    ],
];
const RESTARTED_AT: &str = "f:kubectl.kubernetes.io/restartedAt";

/// Why an existing object is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Adoption,
    Change,
    Repair,
}

fn entries(meta: &ObjectMeta) -> impl Iterator<Item = (&ManagedFieldsEntry, &Set)> {
    let all = meta.managed_fields.iter().flatten();
    all.filter_map(|entry| Some((entry, fields_of(entry)?)))
}

/// `None` for an entry about the status.
fn fields_of(entry: &ManagedFieldsEntry) -> Option<&Set> {
    let fields = entry.fields_v1.as_ref().filter(|_| !is_status(entry))?;
    fields.0.as_object()
}

fn is_status(entry: &ManagedFieldsEntry) -> bool {
    entry.subresource.as_deref() == Some("status")
}

fn manager(entry: &ManagedFieldsEntry) -> &str {
    entry.manager.as_deref().unwrap_or_default()
}

fn is_apply(entry: &ManagedFieldsEntry) -> bool {
    entry.operation.as_deref() == Some("Apply")
}

/// Whether the entry's fields become ours on this occasion.
fn is_taken(entry: &ManagedFieldsEntry, occasion: Occasion) -> bool {
    let name = manager(entry);
    name.starts_with("kubectl") || (occasion == Occasion::Adoption && FORMER_TOOLS.contains(&name))
}

/// Changes whenever a field outside the status changes hands, comes or goes.
pub fn fingerprint(meta: &ObjectMeta) -> Hash {
    let mut sets: Vec<_> = entries(meta)
        .map(|(entry, set)| (manager(entry), set))
        .collect();
    // The server sorts by time.
    sets.sort_by_key(|(manager, _)| *manager);
    Hash::of(&sets)
}

fn own_set(meta: &ObjectMeta) -> Set {
    let mut ours = Set::new();
    for (_, set) in entries(meta).filter(|(entry, _)| manager(entry) == MANAGER) {
        union(&mut ours, set);
    }
    ours
}

/// Changes when we lose a field, other than the two that controllers are expected to take. Values
/// cannot show that: a `false` that was removed looks like one that the server leaves out.
pub fn own_fingerprint(meta: &ObjectMeta) -> Hash {
    fn strip(set: &mut Set) {
        set.retain(|key, _| key != "f:replicas" && key != "f:caBundle");
        set.values_mut()
            .filter_map(Value::as_object_mut)
            .for_each(strip);
    }
    let mut ours = own_set(meta);
    strip(&mut ours);
    Hash::of(&ours)
}

/// Makes `body` a merge patch that removes the fields of ours that it lacks, as an apply would.
pub fn null_dropped(body: &mut Value, meta: &ObjectMeta) {
    fn walk(body: &mut Value, ours: &Set) {
        let Value::Object(map) = body else {
            return;
        };
        for (name, below) in ours
            .iter()
            .filter_map(|(key, set)| Some((key.strip_prefix("f:")?, set.as_object()?)))
        {
            // Others may have keys in the same map.
            let is_map = below.keys().any(|key| key.starts_with("f:"));
            let absent = if is_map && matches!(name, "metadata" | "labels" | "annotations") {
                json!({})
            } else {
                Value::Null
            };
            walk(map.entry(name).or_insert(absent), below);
        }
    }
    walk(body, &own_set(meta));
}

/// Whether a person has set a field that a repair with this `body` would undo.
pub fn has_edits(meta: &ObjectMeta, address: &Address, body: &Value) -> bool {
    entries(meta).any(|(entry, set)| {
        is_taken(entry, Occasion::Repair) && !split(set, address, body).0.is_empty()
    })
}

/// The managers that have `spec.replicas`, each with whether it is a controller other than us.
pub fn replicas_holders(meta: &ObjectMeta) -> impl Iterator<Item = (&str, bool)> {
    let is_other = |entry| manager(entry) != MANAGER && !is_taken(entry, Occasion::Repair);
    let holders = entries(meta).filter(|(_, set)| field_set::has(set, &REPLICAS));
    holders.map(move |(entry, _)| (manager(entry), is_other(entry)))
}

/// Drops from a Secret's `body` the keys that another manager has, and for which `stays` holds.
pub fn cede_keys(body: &mut Value, meta: &ObjectMeta, stays: impl Fn(&str, &Value) -> bool) {
    let Some(data) = body.get_mut("data").and_then(Value::as_object_mut) else {
        return;
    };
    data.retain(|key, value| {
        let path = ["f:data", &format!("f:{key}")];
        let holders = || entries(meta).filter(|(_, set)| field_set::has(set, &path));
        let is_anothers =
            holders().next().is_some() && holders().all(|(it, _)| manager(it) != MANAGER);
        !(is_anothers && stays(key, value))
    });
}

/// Has `body` repeat the live `replicas` if it has none and the field is, or is about to be, ours.
/// An apply would otherwise remove the field, and so scale the workload to one pod.
pub fn keep_replicas(body: &mut Value, live: &Value, meta: &ObjectMeta, occasion: Occasion) {
    let is_ours = |entry| {
        manager(entry) == MANAGER || (occasion == Occasion::Adoption && is_taken(entry, occasion))
    };
    let replicas = &live["spec"]["replicas"];
    if replicas.is_number()
        && (meta.managed_fields.is_none()
            || entries(meta).any(|(entry, set)| is_ours(entry) && field_set::has(set, &REPLICAS)))
        && let Some(spec) = body.get_mut("spec").and_then(Value::as_object_mut)
    {
        spec.entry("replicas").or_insert_with(|| replicas.clone());
    }
}

fn with_fields(entry: &ManagedFieldsEntry, set: Set) -> Option<ManagedFieldsEntry> {
    (!set.is_empty()).then(|| ManagedFieldsEntry {
        fields_v1: Some(FieldsV1(set.into())),
        ..entry.clone()
    })
}

fn apply_entry(manager: &str, api_version: String, set: Set) -> ManagedFieldsEntry {
    ManagedFieldsEntry {
        manager: Some(manager.into()),
        operation: Some("Apply".into()),
        api_version: Some(api_version),
        fields_type: Some("FieldsV1".into()),
        fields_v1: Some(FieldsV1(set.into())),
        ..ManagedFieldsEntry::default()
    }
}

/// Whether we have written to the object since its owner's deletion, as far as seconds can tell.
pub fn is_written_since(meta: &ObjectMeta, owner: &ObjectMeta) -> bool {
    entries(meta)
        .any(|(entry, _)| manager(entry) == MANAGER && entry.time >= owner.deletion_timestamp)
}

/// The entries in which every field that an apply should be able to drop is in our `Apply` entry,
/// unless they are so already. A create leaves an `Update` entry, and `force` takes only the
/// fields that are sent.
pub fn take_over(
    meta: &ObjectMeta,
    address: &Address,
    body: &Value,
    occasion: Occasion,
) -> Option<Vec<ManagedFieldsEntry>> {
    let (mut ours, mut others, mut moved) = (Set::new(), Vec::new(), false);
    let mut api_version = None;
    for entry in meta.managed_fields.iter().flatten() {
        match fields_of(entry) {
            Some(set) if manager(entry) == MANAGER => {
                union(&mut ours, set);
                moved |= !is_apply(entry);
                api_version.clone_from(&entry.api_version);
            }
            Some(set) if is_taken(entry, occasion) => {
                let (taken, left) = split(set, address, body);
                union(&mut ours, &taken);
                moved |= !taken.is_empty();
                others.extend(with_fields(entry, left));
            }
            _ => others.push(entry.clone()),
        }
    }
    let api_version = api_version.unwrap_or_else(|| address.api_version());
    others.push(apply_entry(MANAGER, api_version, ours));
    moved.then_some(others)
}

/// Splits a person's fields into those to undo and those to leave.
fn split(set: &Set, address: &Address, body: &Value) -> (Set, Set) {
    let (mut taken, mut left, id) = (set.clone(), Set::new(), &address.id);
    let mut leave = |path: &[&str]| union(&mut left, &extract(&mut taken, path));
    leave(&["f:status"]);
    // Finalizers guard against deletion.
    leave(&["f:metadata", "f:finalizers"]);
    // Removing the stamp of `kubectl rollout restart` would be another restart.
    leave(&[
        "f:spec",
        "f:template",
        "f:metadata",
        "f:annotations",
        RESTARTED_AT,
    ]);
    // A volume or a claim cannot shrink.
    if id.is_claim() || id.is_volume() {
        leave(&["f:spec"]);
    }

    let mut leave_unless_sent = |path: &[&str]| {
        let mut sent = extract(&mut taken, path);
        union(&mut left, &extract_unset(&mut sent, body));
        union(&mut taken, &sent);
    };
    leave_unless_sent(&REPLICAS);
    for mark in KEEP_MARKS {
        leave_unless_sent(&["f:metadata", "f:annotations", &format!("f:{mark}")]);
    }
    // A key that was added to a Secret may exist nowhere else.
    if id.is_secret() {
        leave_unless_sent(&["f:data"]);
        leave_unless_sent(&["f:stringData"]);
    }
    if id.is_kitbags() {
        CONTROLS.into_iter().for_each(leave_unless_sent);
    }
    (taken, left)
}

/// Drops from `desired` the fields in which a person overrules the bundle: a `keep` mark, and until
/// the manifest changes, the controls of kitbag's own kinds.
fn yield_to_people(desired: &mut Value, meta: &ObjectMeta, address: &Address, occasion: Occasion) {
    let ours = own_set(meta);
    let mut leave = |path: &[&str]| {
        if field_set::has(&ours, path) || !entries(meta).any(|(_, set)| field_set::has(set, path)) {
            return;
        }
        let mut names: Vec<_> = path.iter().map(|key| &key["f:".len()..]).collect();
        let name = names.pop().unwrap_or_default();
        let parent = (names.iter()).try_fold(&mut *desired, |value, name| value.get_mut(name));
        parent
            .and_then(Value::as_object_mut)
            .map(|map| map.remove(name));
    };
    // At adoption the mark is the former tool's, and the bundle's own takes its place.
    for mark in keep_marks(meta).filter(|_| occasion != Occasion::Adoption) {
        leave(&["f:metadata", "f:annotations", &format!("f:{mark}")]);
    }
    if address.id.is_kitbags() && occasion == Occasion::Repair {
        CONTROLS.into_iter().for_each(leave);
    }
}

/// Drops from `desired` the fields that stay with another controller. Returns whether another
/// manager has a field that does not.
pub fn cede(desired: &mut Value, meta: &ObjectMeta, address: &Address, occasion: Occasion) -> bool {
    yield_to_people(desired, meta, address, occasion);
    let ours = own_set(meta);
    let foreign =
        |entry: &ManagedFieldsEntry| manager(entry) != MANAGER && !is_taken(entry, occasion);
    let mut contested = false;
    for (entry, theirs) in entries(meta).filter(|(entry, _)| foreign(entry)) {
        // At adoption every field is another's, so only a real autoscaler keeps `replicas`.
        let scales = match occasion {
            Occasion::Adoption => entry.subresource.as_deref() == Some("scale"),
            Occasion::Change => manager(entry) != HOOK_MANAGER,
            Occasion::Repair => true,
        };
        // Controllers claim fields by applying, and many tune their own webhooks.
        let claims = is_apply(entry) || address.id.kind.ends_with("WebhookConfiguration");
        let stays = |name: &str, value: &Value| match name {
            "replicas" => scales,
            // A rollout that brings a real certificate, in base64, means it.
            "caBundle" => {
                occasion == Occasion::Repair
                    || !value
                        .as_str()
                        .is_some_and(|text| text.starts_with("LS0tLS1"))
            }
            _ => is_placeholder(value) || (occasion == Occasion::Repair && claims),
        };
        contested |= yield_fields(desired, theirs, Some(&ours), &Set::new(), &stays);
    }
    contested
}

fn yield_fields(
    desired: &mut Value,
    theirs: &Set,
    ours: Option<&Set>,
    list_key: &Set,
    stays: &impl Fn(&str, &Value) -> bool,
) -> bool {
    let mut contested = false;
    for (key, below) in theirs
        .iter()
        .filter_map(|(key, set)| Some((key, set.as_object()?)))
    {
        let ours = ours.and_then(|ours| ours.get(key)?.as_object());
        match (key.split_once(':'), &mut *desired) {
            (Some(("f", name)), Value::Object(map)) if !list_key.contains_key(name) => {
                match map.get_mut(name) {
                    Some(value) if !below.is_empty() => {
                        contested |= yield_fields(value, below, ours, &Set::new(), stays);
                    }
                    Some(value) if ours.is_none() && stays(name, value) => drop(map.remove(name)),
                    Some(_) => contested |= ours.is_none(),
                    None => {}
                }
            }
            (Some(("k", key)), Value::Array(items)) => {
                let key: Set = serde_json::from_str(key).unwrap_or_default();
                if let Some(item) = items.iter_mut().find(|item| has_key(item, &key)) {
                    contested |= yield_fields(item, below, ours, &key, stays);
                }
            }
            _ => {}
        }
    }
    contested
}

/// Whether `live` has all of `desired`. It may say no where the server only spells a value in
/// another way, which costs one apply that changes nothing.
pub fn covers(live: &Value, desired: &Value) -> bool {
    match (live, desired) {
        (_, Value::Object(map)) => map.iter().all(|(key, value)| match key.as_str() {
            // Quantities are respelt, and a changed one has another manager.
            "limits" | "requests" | "hard" if value.is_object() => value
                .as_object()
                .into_iter()
                .flatten()
                .all(|(name, _)| !live[key][name].is_null()),
            _ => covers(&live[key], value),
        }),
        (Value::Array(live), Value::Array(desired)) => {
            live.len() == desired.len() && live.iter().zip(desired).all(|(a, b)| covers(a, b))
        }
        (Value::Null, _) => is_placeholder(desired) || *desired == false || *desired == 0,
        _ => live == desired,
    }
}

#[cfg(test)]
mod tests;
