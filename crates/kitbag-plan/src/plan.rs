//! A plan: the objects and hooks of one revision, in the order in which they are written.

use serde::{Deserialize, Serialize};

use crate::object::id::is_built_in;
use crate::{Desired, Hook, HookEvent, Inventory, ObjectId, SecretValues};

/// Everything that a rollout writes. Carrying it out needs no discovery.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub objects: Vec<Desired>,
    pub hooks: Vec<Desired>,
    /// The values from Secrets that appear in objects other than Secrets.
    #[serde(default, skip_serializing_if = "SecretValues::is_empty")]
    pub secret_values: SecretValues,
}

impl Plan {
    pub fn all(&self) -> impl Iterator<Item = &Desired> + Clone {
        self.objects.iter().chain(&self.hooks)
    }

    /// Whether a deletion of the owner with `--cascade=orphan` would leave no trace, because no
    /// object of a built-in kind has an ownerReference to lose.
    pub fn hides_orphaning(&self) -> bool {
        let shows = |it: &Desired| it.may_be_collected() && is_built_in(&it.id().group);
        !self.objects.iter().any(shows)
    }

    pub fn hooks_at(&self, event: HookEvent) -> impl Iterator<Item = &Desired> {
        let runs = move |hook: &Hook| hook.events.contains(&event);
        self.hooks
            .iter()
            .filter(move |object| object.hook.as_ref().is_some_and(runs))
    }

    /// The objects of each wave.
    pub fn waves(&self) -> impl Iterator<Item = &[Desired]> {
        self.objects.chunk_by(|a, b| a.wave == b.wave)
    }

    /// Whether the plan has objects that were written for an earlier plan. Cluster-scoped objects
    /// count only if it has no others, because installations in two namespaces often share them.
    pub fn continues(&self, inventory: &Inventory) -> bool {
        let ids = || self.objects.iter().map(Desired::id);
        let has_namespaced = ids().any(|id| !id.namespace.is_empty());
        let mut counted = ids().filter(|id| !id.namespace.is_empty() || !has_namespaced);
        counted.any(|id| inventory.written(id).is_some())
    }

    pub fn manages(&self, id: &ObjectId) -> bool {
        self.objects.iter().any(|object| object.id() == id)
    }
}
