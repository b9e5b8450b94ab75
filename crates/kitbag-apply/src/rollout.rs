//! Takes a plan from its pre-hooks to its prune, and then keeps it in place.
//!
//! Nothing here waits. A pass does what can be done now and names what stands in the way; the
//! watches say when another pass is worth making.

use std::collections::HashSet;

use crate::converge::Converged;
use crate::engine::{Access, Engine, Outcome, Pass, concurrently};
use kitbag_plan::event::{Cause, Event, Obstacle};
use kitbag_plan::health::{Health, State};
use kitbag_plan::id::Address;
use kitbag_plan::inventory::{Action, Entry};
use kitbag_plan::order::Rank;
use kitbag_plan::plan::{Desired, HookEvent, Plan};
use kitbag_plan::progress::{Rollout, Stage};

/// What became of some objects.
#[derive(Default)]
pub struct Report {
    /// Why some could not be written.
    pub failures: Vec<Obstacle>,
    pub unhealthy: Vec<Obstacle>,
    /// Why a later wave cannot start.
    unready: Vec<Obstacle>,
}

impl Engine<'_> {
    /// Moves a rollout on, or for one that is done, repairs drift. The plan has passed
    /// [`Engine::preflight`].
    pub async fn advance(
        &self,
        plan: &Plan,
        rollout: &mut Rollout,
        pass: &mut Pass<'_>,
    ) -> Outcome {
        let [before, after] = rollout.operation.moments();
        if self.access == Access::Observe {
            return self.repair(&plan.objects, pass).await.into();
        }
        if rollout.stage == Stage::PreHooks {
            if !rollout.hooks.started {
                let obstacles = self.prepare(plan, before, pass).await;
                if !obstacles.is_empty() {
                    return obstacles.into();
                }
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
                    // The hook may have changed objects on purpose, so only their health is read.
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
            // The stage is stored first, so that no pass after a crash repairs beside a hook.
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
            pass.events.push(Event::InventorySet {
                objects: pass.inventory.entries().count(),
            });
        }
        Outcome::Done
    }

    /// Repairs those objects of an earlier plan that a rollout which is stuck has not replaced.
    pub async fn repair_previous(&self, earlier: &Plan, pass: &mut Pass<'_>) {
        for step in steps(&earlier.objects) {
            let is_as_it_was = |object: &&Desired| {
                let entry = pass.inventory.get(object.id()).filter(|entry| !entry.hook);
                entry
                    .and_then(|entry| entry.written)
                    .is_some_and(|written| written.manifest == object.hash)
            };
            self.converge_all(step.iter().filter(is_as_it_was).collect(), pass)
                .await;
        }
    }

    /// Puts in place the Namespaces and CRDs that the first hooks need.
    async fn prepare(&self, plan: &Plan, moment: HookEvent, pass: &mut Pass<'_>) -> Vec<Obstacle> {
        let is_needed = |object: &&Desired| {
            let is_new = pass
                .inventory
                .get(object.id())
                .is_none_or(|entry| entry.written.is_none());
            plan.hooks_at(moment)
                .map(Desired::id)
                .any(|hook| match object.defines.first() {
                    // A task may use any CRD, or install it as nobody's if it is missing.
                    Some(kind) => hook.group == kind.group || (is_new && hook.is_task()),
                    None => object.id().is_namespace() && object.id().name == hook.namespace,
                })
        };
        let needed: Vec<_> = plan.objects.iter().filter(is_needed).collect();
        let ships =
            |object: &Desired| object.id().is_namespace() && object.id().name == self.namespace;
        let namespace = Address::core("Namespace", "", self.namespace);
        if !self.cluster.names.had(&namespace.id)
            && !plan.objects.iter().any(ships)
            && let Err(obstacle) = self.ensure_namespace().await
        {
            return vec![obstacle];
        }
        let report = self.converge_all(needed, pass).await;
        [report.failures, report.unhealthy].concat()
    }

    /// Applies step by step. `Ok` has what is not healthy yet once everything is applied.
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
                // A later step may be the very thing that brings a webhook up.
                if failures
                    .iter()
                    .any(|failure| failure.cause != Cause::WebhookDown)
                {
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

    /// Converges every object, whatever becomes of the others.
    async fn repair(&self, objects: &[Desired], pass: &mut Pass<'_>) -> Vec<Obstacle> {
        let mut obstacles = Vec::new();
        for step in steps(objects) {
            let report = self.converge_all(step.iter().collect(), pass).await;
            obstacles.extend(report.failures.into_iter().chain(report.unhealthy));
        }
        obstacles
    }

    /// Hooks stay for as long as the installation does, since workloads may use what they made.
    /// A task is the exception: charts name theirs after the revision.
    async fn prune(&self, plan: &Plan, pass: &mut Pass<'_>) -> Outcome {
        let wanted: HashSet<_> = plan.all().map(Desired::id).collect();
        let dropped = |entry: &Entry| {
            !wanted.contains(&entry.address.id) && (!entry.hook || entry.address.id.is_task())
        };
        self.remove(dropped, pass).await
    }

    pub(super) async fn converge_all(&self, objects: Vec<&Desired>, pass: &mut Pass<'_>) -> Report {
        let inventory = &*pass.inventory;
        let results = concurrently(objects.iter().map(|object| async move {
            match inventory.get(object.id()) {
                Some(entry) => self.converge(object, entry).await,
                None => Err(Obstacle::new(
                    Cause::Refused,
                    format!("{} is not in the inventory", object.id()),
                )),
            }
        }))
        .await;

        let mut report = Report::default();
        for (object, result) in objects.into_iter().zip(results) {
            let id = object.id().clone();
            let health = match result {
                Ok(converged) => {
                    note(object, &converged, pass);
                    report.judge(object, &converged.health);
                    converged.health
                }
                Err(obstacle) => {
                    pass.events.push(Event::Applied {
                        id: id.clone(),
                        result: Err(obstacle.clone()),
                    });
                    let state = match obstacle.cause {
                        Cause::Terminating => State::Terminating,
                        cause if cause.is_failure() => State::Failed,
                        _ => State::InProgress,
                    };
                    report.failures.push(obstacle.clone());
                    Health::new(state, obstacle.message)
                }
            };
            pass.events.push(Event::Waited { id, health });
        }
        report
    }
}

fn steps(objects: &[Desired]) -> impl Iterator<Item = &[Desired]> {
    objects.chunk_by(|a, b| a.wave == b.wave && Rank::of(a.id()) == Rank::of(b.id()))
}

/// Enters what happened to an object in the inventory and the events.
fn note(object: &Desired, converged: &Converged, pass: &mut Pass<'_>) {
    let (id, action) = (object.id(), converged.action);
    let Some(entry) = pass.inventory.get_mut(id) else {
        return;
    };
    if !entry.claimed && converged.live.is_some() {
        (entry.claimed, entry.last_action) = (true, Some(action));
        pass.events.push(Event::Applied {
            id: id.clone(),
            result: Ok(action),
        });
    } else if action != Action::Unchanged {
        entry.last_action = Some(action);
        let same_marks =
            entry.written.map(|old| old.marks) == converged.written.map(|new| new.marks);
        pass.events.push(match same_marks {
            true => Event::Repaired {
                id: id.clone(),
                action,
            },
            false => Event::Applied {
                id: id.clone(),
                result: Ok(action),
            },
        });
    }
    entry.written = converged.written.or(entry.written);
    entry.autoscaled = converged.autoscaled;
    if let Some(live) = converged.live.as_ref().filter(|_| id.kind == "StatefulSet") {
        entry.replicas = live.replicas;
    }
    entry.verified = converged.live.as_ref().map(|live| live.fields);
    if id.is_task() {
        entry.ending = converged.health.ending();
    }
}

impl Report {
    fn judge(&mut self, object: &Desired, health: &Health) {
        let id = object.id();
        let cause = if health.state == State::Failed {
            Cause::Unhealthy
        } else {
            Cause::NotHealthy
        };
        let obstacle = || Obstacle::new(cause, format!("{id}: {}", health.message));
        if health.state != State::Current {
            self.unhealthy.push(obstacle());
        }
        // A later wave may hold a claim's first consumer, and may need a Job's work done.
        let runs = health.unfinished && id.kind == "Job";
        if runs || (health.state != State::Current && !id.is_claim()) {
            self.unready.push(obstacle());
        }
    }
}
