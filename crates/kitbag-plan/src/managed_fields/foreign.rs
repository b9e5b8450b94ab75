//! Leaves out of an apply the fields that stay with other controllers or with people.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::ObjectMeta;
use serde_json::Value;

use super::entries::{CONTROLS, HOOK_MANAGER, MANAGER, WriteReason};
use super::entries::{entries, is_apply, is_taken, manager, own_set};
use super::field_set::{self, Set, children, has_key, is_placeholder};
use crate::Address;
use crate::object::metadata::keep_annotations;

/// Drops from `desired` the fields that stay with another controller. Returns whether another
/// manager has a field that kitbag must take back.
pub(crate) fn omit_foreign_fields(
    desired: &mut Value,
    meta: &ObjectMeta,
    address: &Address,
    reason: WriteReason,
) -> bool {
    omit_overrides(desired, meta, address, reason);
    let ours = own_set(meta);
    let foreign =
        |entry: &ManagedFieldsEntry| manager(entry) != MANAGER && !is_taken(entry, reason);
    let mut contested = false;
    for (entry, theirs) in entries(meta).filter(|(entry, _)| foreign(entry)) {
        // At adoption every field has another manager, so only a real autoscaler keeps `replicas`.
        let scales = match reason {
            WriteReason::Adoption => entry.subresource.as_deref() == Some("scale"),
            WriteReason::Change => manager(entry) != HOOK_MANAGER,
            WriteReason::Repair => true,
        };
        // Controllers claim fields by applying, and many tune their own webhooks.
        let claims = is_apply(entry) || address.id.kind.ends_with("WebhookConfiguration");
        let stays = |name: &str, value: &Value| match name {
            "replicas" => scales,
            // A real certificate in a rollout is meant to be applied. This is `-----` in base64.
            "caBundle" => {
                reason == WriteReason::Repair
                    || !value.as_str().unwrap_or_default().starts_with("LS0tLS1")
            }
            _ => is_placeholder(value) || (reason == WriteReason::Repair && claims),
        };
        contested |= omit_fields(desired, theirs, Some(&ours), &Set::new(), &stays);
    }
    contested
}

fn omit_fields(
    desired: &mut Value,
    theirs: &Set,
    ours: Option<&Set>,
    list_key: &Set,
    stays: &impl Fn(&str, &Value) -> bool,
) -> bool {
    let mut contested = false;
    for (key, below) in children(theirs) {
        let ours = ours.and_then(|ours| ours.get(key)?.as_object());
        match (key.split_once(':'), &mut *desired) {
            (Some(("f", name)), Value::Object(map)) if !list_key.contains_key(name) => {
                match map.get_mut(name) {
                    Some(value) if !below.is_empty() => {
                        contested |= omit_fields(value, below, ours, &Set::new(), stays);
                    }
                    Some(value) if ours.is_none() && stays(name, value) => drop(map.remove(name)),
                    Some(_) => contested |= ours.is_none(),
                    None => {}
                }
            }
            (Some(("k", key)), Value::Array(items)) => {
                let key: Set = serde_json::from_str(key).unwrap_or_default();
                if let Some(item) = items.iter_mut().find(|item| has_key(item, &key)) {
                    contested |= omit_fields(item, below, ours, &key, stays);
                }
            }
            _ => {}
        }
    }
    contested
}

/// Drops from `desired` the fields in which a person overrules the bundle. Those are a `keep`
/// annotation and, until the manifest changes, the controls of kitbag's own kinds.
fn omit_overrides(desired: &mut Value, meta: &ObjectMeta, address: &Address, reason: WriteReason) {
    let ours = own_set(meta);
    let mut leave = |path: &[&str]| {
        if field_set::has(&ours, path) || !entries(meta).any(|(_, set)| field_set::has(set, path)) {
            return;
        }
        let mut names: Vec<_> = path.iter().map(|key| &key["f:".len()..]).collect();
        let name = names.pop().unwrap_or_default();
        let parent = (names.iter()).try_fold(&mut *desired, |value, name| value.get_mut(name));
        if let Some(Value::Object(map)) = parent {
            map.remove(name);
        }
    };
    // At adoption the annotation is the former tool's, and the bundle's own replaces it.
    for key in keep_annotations(meta).filter(|_| reason != WriteReason::Adoption) {
        leave(&["f:metadata", "f:annotations", &format!("f:{key}")]);
    }
    if address.id.is_kitbag_kind() && reason == WriteReason::Repair {
        CONTROLS.into_iter().for_each(leave);
    }
}

/// Drops from a Secret's `body` each key that only other managers have and that `stays` accepts.
pub(crate) fn omit_foreign_keys(
    body: &mut Value,
    meta: &ObjectMeta,
    stays: impl Fn(&str, &Value) -> bool,
) {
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
