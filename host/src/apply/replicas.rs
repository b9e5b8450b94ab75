//! Whether `spec.replicas` is an autoscaler's or the bundle's.

use kube::api::ObjectMeta;
use serde_json::Value;

use super::engine::Engine;
use super::fields::{self, Occasion};
use super::inventory::Entry;
use super::live::Live;
use super::plan::Desired;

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scaling {
    /// The rules for any other field hold.
    #[default]
    AsUsual,
    /// A HorizontalPodAutoscaler has the object as its target.
    Autoscaled,
    /// Its autoscaler is gone, and the manifest has a count to put back.
    Reclaimed,
}

impl Engine<'_> {
    pub(super) async fn scaling(
        &self,
        object: &Desired,
        entry: &Entry,
        live: &Live,
        occasion: Occasion,
    ) -> Scaling {
        let Some(scaler) = live.scaler.filter(|_| !object.create_only) else {
            return Scaling::AsUsual;
        };
        // An autoscaler that we never saw may have gone long ago, so only a rollout acts on that.
        let had_one = match scaler {
            Scaler::Keda => false,
            Scaler::Kubernetes => entry.autoscaled || occasion != Occasion::Repair,
            Scaler::Other | Scaler::Unknown => entry.autoscaled,
        };
        match self
            .cluster
            .autoscalers
            .scales(object.id(), self.owner())
            .await
        {
            Some(true) => Scaling::Autoscaled,
            Some(false) if had_one && !object.manifest.value()["spec"]["replicas"].is_null() => {
                Scaling::Reclaimed
            }
            _ => Scaling::AsUsual,
        }
    }
}
