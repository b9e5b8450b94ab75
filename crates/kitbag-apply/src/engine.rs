//! The engine: one owner's settings, which every step of a pass works with.

use std::sync::Arc;

use kitbag_client::{Client, Reply};
use kitbag_plan::drift::Scaling;
use kitbag_plan::managed_fields::WriteReason;
use kitbag_plan::{Adoption, Deletion, Desired, Entry, Health, HealthChecks, Live, Mask};
use kitbag_plan::{ObjectId, OwnerMetadata, State};
use kube::api::ObjectMeta;
use parking_lot::Mutex;

use crate::cluster::Cluster;
use crate::owner_check::OwnerCheck;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Write,
    /// The engine reports health and drift, and changes nothing.
    Observe,
}

/// The settings of one owner, for one pass.
#[derive(Clone)]
pub struct Engine<'a> {
    pub cluster: &'a Cluster,
    /// This client makes every create, change and delete.
    pub writer: Client,
    pub access: Access,
    pub owner_metadata: OwnerMetadata,
    pub owner_meta: &'a ObjectMeta,
    pub owner_check: OwnerCheck,
    /// The install namespace, which is created if it is missing.
    pub namespace: &'a str,
    pub adoption: Adoption,
    pub deletion: Deletion,
    pub checks: &'a HealthChecks,
    /// Whether post-hooks start only once the objects are healthy.
    pub wait_before_post_hooks: bool,
    /// This is set by [`Engine::masking`].
    pub mask: Mask,
    /// The server's warnings, which the caller takes after a pass.
    pub warnings: Arc<Mutex<Vec<String>>>,
}

impl Engine<'_> {
    /// An engine that masks secret values in the server's refusals and in health messages.
    #[must_use]
    pub fn masking(&self, mask: Mask) -> Self {
        Self {
            writer: self.writer.masking(mask.clone()),
            mask,
            ..self.clone()
        }
    }

    pub(crate) fn owner(&self) -> &str {
        &self.owner_metadata.owner.name
    }

    /// The client with the controller's own rights.
    pub(crate) fn client(&self) -> &Client {
        &self.cluster.client
    }

    pub(crate) fn note_warnings(&self, id: &ObjectId, reply: &Reply) {
        let warnings = reply.warnings.iter().map(|said| format!("{id}: {said}"));
        self.warnings.lock().extend(warnings);
    }

    pub(crate) async fn health(&self, id: &ObjectId, live: &Live) -> Health {
        let checked = live.json.as_ref().and_then(|it| self.checks.assess(id, it));
        let mut health = checked.unwrap_or_else(|| live.health.clone());
        // The text after the colon comes from the object's controller, and may quote a secret.
        if let Some((verdict, said)) = health.message.split_once(": ") {
            health.message = format!("{verdict}: {}", self.mask.apply(said));
        }
        if let (Some(class), State::InProgress) = (&live.unconsumed_class, health.state)
            && self.cluster.binds_late(class).await
        {
            return Health::unfinished("it waits for its first consumer");
        }
        health
    }

    /// Who decides `spec.replicas`. Autoscalers are consulted only if another controller has set
    /// it.
    pub(crate) async fn scaling(
        &self,
        object: &Desired,
        entry: &Entry,
        live: &Live,
        reason: WriteReason,
    ) -> Scaling {
        let Some(scaler) = live.scaler.filter(|_| !object.create_only) else {
            return Scaling::AsUsual;
        };
        let is_target = self.cluster.autoscalers.scales(object.id(), self.owner());
        Scaling::decide(object, entry, scaler, reason, is_target.await)
    }
}
