//! Whether `spec.replicas` is an autoscaler's or the bundle's.

use crate::engine::Engine;
use kitbag_plan::fields::Occasion;
use kitbag_plan::inventory::Entry;
use kitbag_plan::live::Live;
use kitbag_plan::plan::Desired;
use kitbag_plan::scaler::Scaler;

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
