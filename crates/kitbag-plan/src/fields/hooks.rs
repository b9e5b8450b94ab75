//! Moves what was written while a hook ran to a field manager of its own.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::ObjectMeta;
use serde_json::Value;

use super::{
    HOOK_MANAGER, MANAGER, Occasion, apply_entry, entries, fields_of, is_apply, is_taken, manager,
    with_fields,
};
use crate::field_set::{Set, extract_unset, union};
use crate::id::Address;

/// Which of the writes that were made while a hook ran are to stay.
#[derive(Clone, Copy)]
pub enum HookWrites<'a> {
    /// Before a rollout: those of fields that its manifest leaves unset.
    Beside(&'a Value),
    /// After it: all that kubectl made.
    ByKubectl,
    /// After it, when we have lost a field: those of any client.
    ByAnyone,
}

/// The entries in which the hooks' manager has these writes, unless it has them already. To a repair
/// they are then fields that another controller has claimed.
pub fn credit_to_hooks(
    meta: &ObjectMeta,
    address: &Address,
    writes: HookWrites<'_>,
) -> Option<Vec<ManagedFieldsEntry>> {
    let (mut before, mut gained, mut others) = (Set::new(), Set::new(), Vec::new());
    for entry in meta.managed_fields.iter().flatten() {
        match fields_of(entry) {
            Some(set) if manager(entry) == HOOK_MANAGER => union(&mut before, set),
            Some(set) if is_taken(entry, Occasion::Repair) => {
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
    let is_news = gained != before;
    others.push(apply_entry(HOOK_MANAGER, address.api_version(), gained));
    is_news.then_some(others)
}

pub fn has_hook_writes(meta: &ObjectMeta) -> bool {
    entries(meta).any(|(entry, _)| manager(entry) == HOOK_MANAGER)
}
