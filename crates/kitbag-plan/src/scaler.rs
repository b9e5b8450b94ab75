//! Tells which controller has set `spec.replicas`.

use kube::api::ObjectMeta;
use serde_json::Value;

use crate::fields;

/// Who has set `spec.replicas`, where that is another controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaler {
    /// Kubernetes, for a HorizontalPodAutoscaler.
    Kubernetes,
    /// KEDA, which deletes its HorizontalPodAutoscaler for as long as it is paused.
    Keda,
    Other,
    /// A scale to zero leaves the field with no manager.
    Unknown,
}

pub fn scaler(meta: &ObjectMeta, spec: &Value) -> Option<Scaler> {
    let holders: Vec<_> = fields::replicas_holders(meta).collect();
    match holders.first() {
        None => (spec["replicas"] == 0).then_some(Scaler::Unknown),
        _ if holders.iter().any(|(_, is_other)| !is_other) => None,
        Some(("kube-controller-manager", _)) => Some(Scaler::Kubernetes),
        Some((name, _)) if name.starts_with("keda") => Some(Scaler::Keda),
        Some(_) => Some(Scaler::Other),
    }
}
