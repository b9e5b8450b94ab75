//! What `managedFields` says of an object: whether it has drifted, which fields to take from
//! kubectl, and which to leave to other controllers.
//!
//! Whoever changes or removes a field takes it out of our set. So an object whose sets are as we
//! left them has not drifted, and its metadata alone shows that.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::api::ObjectMeta;
use serde_json::{Map, Value, json};

use super::id::Address;
use super::inventory::Hash;

pub const MANAGER: &str = "kitbag";
const RESTARTED_AT: &str = "f:kubectl.kubernetes.io/restartedAt";

type Set = Map<String, Value>;

/// Why an existing object is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Adoption,
    Change,
    Repair,
}

fn entries(meta: &ObjectMeta) -> impl Iterator<Item = (&ManagedFieldsEntry, &Set)> {
    let all = meta.managed_fields.iter().flatten();
    all.filter(|entry| !is_status(entry))
        .filter_map(|entry| Some((entry, entry.fields_v1.as_ref()?.0.as_object()?)))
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
    name.starts_with("kubectl")
        || (occasion == Occasion::Adoption && matches!(name, "helm" | "before-first-apply"))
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

/// Whether a person has set a field that a repair would undo.
pub fn has_edits(meta: &ObjectMeta, address: &Address) -> bool {
    entries(meta)
        .any(|(entry, set)| is_taken(entry, Occasion::Repair) && !split(set, address).0.is_empty())
}

/// The entries in which every field that an apply should be able to drop is in our `Apply` entry,
/// unless they are so already. A create leaves an `Update` entry, and `force` takes only the
/// fields that are sent.
pub fn take_over(
    meta: &ObjectMeta,
    address: &Address,
    occasion: Occasion,
) -> Option<Vec<ManagedFieldsEntry>> {
    let (mut ours, mut others, mut moved) = (Set::new(), Vec::new(), false);
    let mut api_version = None;
    for entry in meta.managed_fields.iter().flatten() {
        let set = entry
            .fields_v1
            .as_ref()
            .and_then(|fields| fields.0.as_object());
        match set.filter(|_| !is_status(entry)) {
            Some(set) if manager(entry) == MANAGER => {
                union(&mut ours, set);
                moved |= !is_apply(entry);
                api_version.clone_from(&entry.api_version);
            }
            Some(set) if is_taken(entry, occasion) => {
                let (taken, left) = split(set, address);
                union(&mut ours, &taken);
                moved |= !taken.is_empty();
                if !left.is_empty() {
                    let fields_v1 = Some(FieldsV1(left.into()));
                    others.push(ManagedFieldsEntry {
                        fields_v1,
                        ..entry.clone()
                    });
                }
            }
            _ => others.push(entry.clone()),
        }
    }
    others.push(ManagedFieldsEntry {
        manager: Some(MANAGER.into()),
        operation: Some("Apply".into()),
        api_version: api_version.or_else(|| Some(address.api_version())),
        fields_type: Some("FieldsV1".into()),
        fields_v1: Some(FieldsV1(ours.into())),
        ..ManagedFieldsEntry::default()
    });
    moved.then_some(others)
}

/// Splits a person's fields into those to undo and those to leave: finalizers, which guard against
/// deletion; the stamp of `kubectl rollout restart`, whose removal is another restart; and the
/// spec of a volume or claim, which cannot shrink.
fn split(set: &Set, address: &Address) -> (Set, Set) {
    let (mut taken, mut left) = (set.clone(), Set::new());
    let mut leave = |path: &[&str]| union(&mut left, &extract(&mut taken, path));
    leave(&["f:metadata", "f:finalizers"]);
    leave(&[
        "f:spec",
        "f:template",
        "f:metadata",
        "f:annotations",
        RESTARTED_AT,
    ]);
    leave(&["f:status"]);
    if address.id.is_claim() || address.id.is_volume() {
        leave(&["f:spec"]);
    }
    (taken, left)
}

/// Moves a path out of a set, with the parents that held nothing else.
fn extract(set: &mut Set, path: &[&str]) -> Set {
    let Some((&key, rest)) = path.split_first() else {
        return std::mem::take(set);
    };
    let Some(Value::Object(child)) = set.get_mut(key) else {
        return Set::new();
    };
    let found = extract(child, rest);
    if found.is_empty() && !rest.is_empty() {
        return found;
    }
    if child.keys().all(|key| key == ".") {
        set.remove(key);
    }
    Set::from_iter([(key.to_owned(), found.into())])
}

fn union(into: &mut Set, from: &Set) {
    for (key, child) in from {
        match (into.get_mut(key), child) {
            (Some(Value::Object(into)), Value::Object(from)) => union(into, from),
            _ => drop(into.insert(key.clone(), child.clone())),
        }
    }
}

/// Drops from `desired` the fields that stay with another controller. Returns whether another
/// manager has a field that does not.
pub fn cede(desired: &mut Value, meta: &ObjectMeta, address: &Address, occasion: Occasion) -> bool {
    let ours = own_set(meta);
    let foreign =
        |entry: &ManagedFieldsEntry| manager(entry) != MANAGER && !is_taken(entry, occasion);
    let mut contested = false;
    for (entry, theirs) in entries(meta).filter(|(entry, _)| foreign(entry)) {
        // At adoption every field is another's, so only a real autoscaler keeps `replicas`.
        let scales =
            occasion != Occasion::Adoption || entry.subresource.as_deref() == Some("scale");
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
                // A part of the key that is left out has its default.
                let has_key = |item: &&mut Value| {
                    key.iter()
                        .all(|(name, value)| item.get(name).is_none_or(|own| own == value))
                };
                if let Some(item) = items.iter_mut().find(has_key) {
                    contested |= yield_fields(item, below, ours, &key, stays);
                }
            }
            _ => {}
        }
    }
    contested
}

fn is_placeholder(value: &Value) -> bool {
    value.is_null() || *value == json!("") || *value == json!([]) || *value == json!({})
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
