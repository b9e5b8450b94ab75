//! Collects everything that stands against a rollout, and admits a plan that has passed.

use std::collections::BTreeSet;

use kitbag_plan::{Cause, Event, Inventory, Obstacle, Operation, Plan};

use super::crd_safety::CrdSafety;
use super::existing::{ExistingObjects, written_by};
use crate::engine::Engine;
use crate::pass::Pass;

impl Engine<'_> {
    /// Lists the ownership conflicts, missing permissions and unsafe CRD changes of a rollout.
    pub async fn preflight(
        &self,
        plan: &Plan,
        operation: Operation,
        crd_safety: CrdSafety,
        existing: &ExistingObjects,
        inventory: &Inventory,
    ) -> Vec<Obstacle> {
        let (mut obstacles, mut crds, mut needed) = (Vec::new(), Vec::new(), BTreeSet::new());
        for object in written_by(plan, operation) {
            let (id, plural) = (object.id(), object.address.plural.as_str());
            let mut need =
                |verb, name| needed.insert((verb, &*id.group, plural, &*id.namespace, name));
            let Some(live) = existing.0.get(id) else {
                need("create", "");
                continue;
            };
            let mut entry = inventory.get(id).cloned().unwrap_or_default();
            entry.acquired = false;
            let verdict = self.adoption.check(self.owner(), object, &entry, live);
            obstacles.extend(verdict.err().filter(|it| it.cause == Cause::Conflict));
            if object.hook.is_some() && id.is_job_or_pod() {
                need("delete", &id.name);
                need("create", "");
            } else if !entry.has_manifest(object) {
                need("patch", &id.name);
                let is_changed = id.is_crd() && !object.create_only && !live.terminating;
                crds.extend((is_changed && crd_safety == CrdSafety::Check).then_some(object));
            }
        }
        obstacles.extend(self.check_permissions(needed).await.err());
        for crd in crds {
            obstacles.extend(self.check_crd(crd).await.err());
        }
        obstacles
    }

    /// Enters a plan that has passed preflight in the inventory, which the caller must then store.
    pub fn admit(
        &self,
        plan: &Plan,
        operation: Operation,
        existing: &ExistingObjects,
        pass: &mut Pass<'_>,
    ) {
        let objects = plan.objects.len();
        pass.events.push(Event::Planned { objects });
        pass.record(written_by(plan, operation));
        pass.inventory.reopen_adoption();
        for id in existing.0.keys() {
            if let Some(entry) = pass.inventory.get_mut(id) {
                entry.found = true;
            }
        }
    }
}
