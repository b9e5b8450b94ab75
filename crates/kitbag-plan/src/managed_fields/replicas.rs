//! Reads which controller manages `spec.replicas`.

use kube::api::ObjectMeta;
use serde_json::Value;

use super::entries::{MANAGER, REPLICAS, WriteReason, entries, is_taken, manager};
use super::field_set;

/// The other controller that has set `spec.replicas`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaler {
    /// Kubernetes has set it for a HorizontalPodAutoscaler.
    Kubernetes,
    /// KEDA has set it. KEDA deletes its HorizontalPodAutoscaler while it is paused.
    Keda,
    Other,
    /// The workload was scaled to zero, which leaves the field with no manager.
    Unknown,
}

impl Scaler {
    /// Returns `None` if kitbag or a person manages the field.
    pub(crate) fn of(meta: &ObjectMeta, spec: &Value) -> Option<Self> {
        let holders = || entries(meta).filter(|(_, set)| field_set::has(set, &REPLICAS));
        let is_ours = |entry| manager(entry) == MANAGER || is_taken(entry, WriteReason::Repair);
        match holders().next().map(|(entry, _)| manager(entry)) {
            None => (spec["replicas"] == 0).then_some(Self::Unknown),
            _ if holders().any(|(entry, _)| is_ours(entry)) => None,
            Some("kube-controller-manager") => Some(Self::Kubernetes),
            Some(name) if name.starts_with("keda") => Some(Self::Keda),
            Some(_) => Some(Self::Other),
        }
    }
}

/// Copies the live `replicas` into a `body` that has none, if kitbag has or is taking the field. An
/// apply would otherwise remove it, which scales the workload to one Pod.
pub(crate) fn keep_replicas(
    body: &mut Value,
    live: &Value,
    meta: &ObjectMeta,
    reason: WriteReason,
) {
    let is_ours = |entry| {
        manager(entry) == MANAGER || (reason == WriteReason::Adoption && is_taken(entry, reason))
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
