//! Deletes an object, either for good or so that it can be created again.

use kitbag_client::Result;
use kitbag_plan::{Address, Object};
use kube::api::ObjectMeta;
use serde_json::json;

use crate::engine::Engine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Removal {
    Gone,
    Terminating,
}

impl Removal {
    /// The state of an object after its deletion. A claim or volume that only waits for its last
    /// user counts as gone, because it needs nothing more from kitbag.
    pub(crate) fn of(meta: &ObjectMeta) -> Self {
        let protections = [
            "kubernetes.io/pvc-protection",
            "kubernetes.io/pv-protection",
        ];
        match meta.finalizers.as_deref() {
            _ if meta.deletion_timestamp.is_none() => Self::Gone,
            Some([only]) if protections.contains(&only.as_str()) => Self::Gone,
            _ => Self::Terminating,
        }
    }
}

impl Engine<'_> {
    /// Deletes an object unless it has changed since `meta` was read.
    pub(crate) async fn delete(
        &self,
        address: &Address,
        meta: &ObjectMeta,
        propagation: &str,
    ) -> Result<Removal> {
        let preconditions = json!({"uid": meta.uid, "resourceVersion": meta.resource_version});
        let options = json!({"propagationPolicy": propagation, "preconditions": preconditions});
        Ok(match self.writer.delete(&address.path(), &options).await? {
            Some(reply) => Removal::of(&reply.metadata()?),
            None => Removal::Gone,
        })
    }

    /// Deletes an object that is to be created again. If data depends on it, its dependents are
    /// orphaned for its successor to adopt.
    pub(crate) async fn delete_to_replace(
        &self,
        address: &Address,
        old: &Object,
    ) -> Result<Removal> {
        let owns_data = self.owns_data(address, old).await?;
        let propagation = if owns_data { "Orphan" } else { "Background" };
        self.delete(address, &old.metadata, propagation).await
    }
}
