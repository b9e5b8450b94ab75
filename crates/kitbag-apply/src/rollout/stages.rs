//! Moves a rollout through its stages: pre-hooks, apply, health, post-hooks and prune.
//!
//! Nothing here waits. A pass does what can be done now and names what stands in the way, and the
//! watches say when another pass is worth making.

use std::collections::HashSet;

use kitbag_plan::object::Rank;
use kitbag_plan::{
    Address, Cause, Desired, Entry, Event, HookEvent, Obstacle, Plan, Rollout, Stage,
};

use crate::engine::{Access, Engine};
use crate::pass::{Outcome, Pass};
use crate::requests::failed;

impl Engine<'_> {
    /// Moves a rollout on, or repairs drift if it is done. The plan must have passed
    /// [`Engine::preflight`].
    pub async fn advance(
        &self,
        plan: &Plan,
        rollout: &mut Rollout,
        pass: &mut Pass<'_>,
    ) -> Outcome {
        let [before, after] = rollout.operation.hook_events();
        if self.access == Access::Observe {
            return self.repair(&plan.objects, pass).await.into();
        }
        if rollout.stage == Stage::PreHooks {
            if !rollout.hooks.started
                && let Err(obstacles) = self.prepare_hooks(plan, before, pass).await
            {
                return obstacles.into();
            }
            let hooks: Vec<_> = plan.hooks_at(before).collect();
            match (self.run_hooks(plan, &hooks, before, &mut rollout.hooks, pass)).await {
                Outcome::Done => rollout.stage = Stage::Apply,
                outcome => return outcome,
            }
            if !hooks.is_empty() {
                return Outcome::Checkpoint;
            }
        }

        let post_hooks = plan.post_hooks(rollout);
        if rollout.stage == Stage::PostHooks {
            let outcome =
                (self.run_hooks(plan, &post_hooks, after, &mut rollout.hooks, pass)).await;
            match outcome {
                Outcome::Done => rollout.finish_post_hooks(),
                Outcome::Checkpoint => {}
                Outcome::Blocked(_) => {
                    // The hook may have changed objects on purpose, so they are not repaired.
                    let mut engine = self.clone();
                    if rollout.hooks.may_have_written || rollout.hooks.failure.is_none() {
                        engine.access = Access::Observe;
                    }
                    engine.repair(&plan.objects, pass).await;
                    return outcome;
                }
            }
            return Outcome::Checkpoint;
        }

        let obstacles = if rollout.stage == Stage::Apply {
            match self.apply_waves(plan, pass).await {
                Ok(unhealthy) => {
                    rollout.stage = Stage::Health;
                    unhealthy
                }
                Err(obstacles) => return obstacles.into(),
            }
        } else {
            self.repair(&plan.objects, pass).await
        };
        if rollout.stage == Stage::Health
            && !rollout.post_hooks_done
            && (obstacles.is_empty() || !self.wait_before_post_hooks)
        {
            // The stage is stored first, so that a pass after a crash does not repair while a hook
            // runs.
            if !post_hooks.is_empty() {
                rollout.stage = Stage::PostHooks;
                return Outcome::Checkpoint;
            }
            rollout.finish_post_hooks();
        }
        if !obstacles.is_empty() {
            return obstacles.into();
        }

        rollout.stage = rollout.stage.max(Stage::Prune);
        if rollout.stage == Stage::Prune {
            let outcome = self.prune(plan, pass).await;
            if outcome != Outcome::Done {
                return outcome;
            }
            rollout.stage = Stage::Done;
            let objects = pass.inventory.entries().count();
            pass.events.push(Event::InventorySet { objects });
        }
        Outcome::Done
    }

    /// Repairs the objects of an earlier plan that a stuck rollout has not replaced.
    pub async fn repair_previous(&self, earlier: &Plan, pass: &mut Pass<'_>) {
        for step in steps(&earlier.objects) {
            let is_installed = |object: &&Desired| {
                let entry = pass.inventory.get(object.id());
                entry.is_some_and(|entry| !entry.hook && entry.has_manifest(object))
            };
            let installed = step.iter().filter(is_installed).collect();
            self.converge_all(installed, pass).await;
        }
    }

    /// Applies the Namespaces and CRDs that the first hooks need.
    async fn prepare_hooks(
        &self,
        plan: &Plan,
        event: HookEvent,
        pass: &mut Pass<'_>,
    ) -> Result<(), Vec<Obstacle>> {
        let is_needed = |object: &&Desired| {
            let (id, mut hooks) = (object.id(), plan.hooks_at(event).map(Desired::id));
            let is_new = pass.inventory.written(id).is_none();
            hooks.any(|hook| match object.defines.first() {
                // A Job or Pod may use any new CRD, or would install a missing one with no owner.
                Some(kind) => hook.group == kind.group || (is_new && hook.is_job_or_pod()),
                None => id.is_namespace() && id.name == hook.namespace,
            })
        };
        let needed = plan.objects.iter().filter(is_needed).collect();
        let namespace = Address::core("Namespace", "", self.namespace).id;
        if !self.cluster.existence_index.had(&namespace) && !plan.manages(&namespace) {
            let created = self.create_namespace().await;
            created.map_err(|error| vec![failed("create", &namespace)(error)])?;
        }
        let report = self.converge_all(needed, pass).await;
        let obstacles = [report.failures, report.unhealthy].concat();
        obstacles.is_empty().then_some(()).ok_or(obstacles)
    }

    /// Applies the objects step by step. Once all are applied, returns `Ok` with those that are not
    /// healthy yet.
    async fn apply_waves(
        &self,
        plan: &Plan,
        pass: &mut Pass<'_>,
    ) -> Result<Vec<Obstacle>, Vec<Obstacle>> {
        let (mut unhealthy, mut unready) = (Vec::new(), Vec::new());
        for wave in plan.waves() {
            if !unready.is_empty() {
                return Err(unready);
            }
            let mut failures = Vec::new();
            for step in steps(wave) {
                let report = self.converge_all(step.iter().collect(), pass).await;
                failures.extend(report.failures);
                if Rank::of(step[0].id()) == Rank::Definitions {
                    failures.extend(report.unhealthy.iter().cloned());
                }
                // A webhook that is down does not stop the wave, because a later step may start it.
                if failures.iter().any(|it| it.cause != Cause::WebhookDown) {
                    return Err(failures);
                }
                unhealthy.extend(report.unhealthy);
                unready.extend(report.unready);
            }
            if !failures.is_empty() {
                return Err(failures);
            }
        }
        Ok(unhealthy)
    }

    /// Converges every object, even after others have failed.
    async fn repair(&self, objects: &[Desired], pass: &mut Pass<'_>) -> Vec<Obstacle> {
        let mut obstacles = Vec::new();
        for step in steps(objects) {
            let report = self.converge_all(step.iter().collect(), pass).await;
            obstacles.extend(report.failures.into_iter().chain(report.unhealthy));
        }
        obstacles
    }

    async fn prune(&self, plan: &Plan, pass: &mut Pass<'_>) -> Outcome {
        let wanted: HashSet<_> = plan.all().map(Desired::id).collect();
        let is_dropped = |entry: &Entry| entry.is_prunable() && !wanted.contains(&entry.address.id);
        self.remove(is_dropped, pass).await
    }
}

/// Splits sorted objects into the groups that may be written concurrently.
fn steps(objects: &[Desired]) -> impl Iterator<Item = &[Desired]> {
    objects.chunk_by(|a, b| a.wave == b.wave && Rank::of(a.id()) == Rank::of(b.id()))
}
