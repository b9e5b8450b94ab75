//! Moves the fields that were written while a hook ran to a field manager of their own.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::ObjectMeta;
use serde_json::Value;

use super::entries::{HOOK_MANAGER, MANAGER, WriteReason, apply_entry, entries, fields_of};
use super::entries::{is_apply, is_taken, manager, with_fields};
use super::field_set::{Set, extract_unset, union};
use crate::Address;

/// Which of the writes made while a hook ran are kept.
#[derive(Clone, Copy)]
pub enum HookWrites<'a> {
    /// After pre-hooks, kubectl's writes to fields that this manifest leaves unset are kept.
    Beside(&'a Value),
    /// After post-hooks, all of kubectl's writes are kept.
    ByKubectl,
    /// After post-hooks that took a field from kitbag, the writes of any client are kept.
    ByAnyone,
}

/// Rewrites the entries so that the hooks' manager has these writes, or returns `None` if it has
/// them already. A repair then treats them as another controller's fields.
pub fn credit_to_hooks(
    meta: &ObjectMeta,
    address: &Address,
    writes: HookWrites<'_>,
) -> Option<Vec<ManagedFieldsEntry>> {
    let (mut before, mut gained, mut others) = (Set::new(), Set::new(), Vec::new());
    for entry in meta.managed_fields.iter().flatten() {
        match fields_of(entry) {
            Some(set) if manager(entry) == HOOK_MANAGER => union(&mut before, set),
            Some(set) if is_taken(entry, WriteReason::Repair) => {
                let mut left = set.clone();
                let moved = match writes {
                    HookWrites::Beside(manifest) => extract_unset(&mut left, manifest),
                    _ => std::mem::take(&mut left),
                };
                union(&mut gained, &moved);
                others.extend(with_fields(entry, left));
            }
            set => {
                let is_copied = matches!(writes, HookWrites::ByAnyone)
                    && manager(entry) != MANAGER
                    && !is_apply(entry)
                    && entry.subresource.as_deref() != Some("scale");
                if let Some(set) = set.filter(|_| is_copied) {
                    union(&mut gained, set);
                }
                others.push(entry.clone());
            }
        }
    }
    union(&mut gained, &before);
    let has_changed = gained != before;
    others.push(apply_entry(HOOK_MANAGER, address.api_version(), gained));
    has_changed.then_some(others)
}

pub fn has_hook_writes(meta: &ObjectMeta) -> bool {
    entries(meta).any(|(entry, _)| manager(entry) == HOOK_MANAGER)
}
