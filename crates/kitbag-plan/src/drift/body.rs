//! Builds the body to apply over an existing object, leaving out what others manage.

use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::managed_fields::{self, Scaler, WriteReason};
use crate::{Desired, Entry, Hash, Live};

/// Whether `spec.replicas` belongs to an autoscaler or to the bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    /// The rules for any other field apply.
    AsUsual,
    /// A HorizontalPodAutoscaler targets the object.
    Autoscaled,
    /// The autoscaler is gone, and the manifest has a count to restore.
    Reclaimed,
}

impl Scaling {
    /// Decides for an object whose `replicas` were set by `scaler`. `is_target` says whether a
    /// HorizontalPodAutoscaler targets it now, if that is known.
    pub fn decide(
        object: &Desired,
        entry: &Entry,
        scaler: Scaler,
        reason: WriteReason,
        is_target: Option<bool>,
    ) -> Self {
        // An autoscaler that kitbag never saw may have gone long ago, so only a rollout acts on it.
        let had_autoscaler = match scaler {
            Scaler::Keda => false,
            Scaler::Kubernetes => entry.autoscaled || reason != WriteReason::Repair,
            Scaler::Other | Scaler::Unknown => entry.autoscaled,
        };
        let sets_replicas = || !object.manifest.value()["spec"]["replicas"].is_null();
        match is_target {
            Some(true) => Self::Autoscaled,
            Some(false) if had_autoscaler && sets_replicas() => Self::Reclaimed,
            _ => Self::AsUsual,
        }
    }
}

/// An existing object that has been read in full and may be written.
pub struct Found<'a> {
    pub meta: &'a ObjectMeta,
    pub live: &'a Live,
    pub json: &'a Value,
    pub reason: WriteReason,
    pub scaling: Scaling,
}

impl Found<'_> {
    /// Returns the manifest without the fields that stay with others, and whether another manager
    /// has a field that kitbag must take back.
    pub fn body_to_apply(&self, object: &Desired, entry: &Entry) -> (Value, bool) {
        if object.create_only {
            return (json!({}), false);
        }
        let (mut body, meta, reason) = (object.body(), self.meta, self.reason);
        if object.id().is_secret() {
            // A value that was filled in may exist nowhere else, so it stays until the bundle has a
            // new one.
            managed_fields::omit_foreign_keys(&mut body, meta, |key, value| {
                *value == "" || entry.data_at_hook.get(key) == Some(&Hash::of(value))
            });
        }
        let replicas = body["spec"]["replicas"].clone();
        let contested =
            managed_fields::omit_foreign_fields(&mut body, meta, &object.address, reason);
        if let Some(Value::Object(spec)) = body.get_mut("spec") {
            match (self.scaling, self.live.scaler) {
                (Scaling::Reclaimed, _) => drop(spec.insert("replicas".into(), replicas)),
                (Scaling::Autoscaled, Some(Scaler::Unknown)) => drop(spec.remove("replicas")),
                _ => {}
            }
        }
        managed_fields::keep_replicas(&mut body, self.json, meta, reason);
        (body, contested)
    }
}
