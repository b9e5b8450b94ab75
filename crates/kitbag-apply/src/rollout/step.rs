//! Converges the objects of one step concurrently, and records what happened to each.

use kitbag_plan::{Action, Cause, Desired, Event, Health, ObjectId, Obstacle, State};

use crate::engine::Engine;
use crate::object::converge::Converged;
use crate::pass::Pass;
use crate::requests::concurrently;

#[derive(Default)]
pub(super) struct Report {
    /// Why some objects could not be written.
    pub failures: Vec<Obstacle>,
    pub unhealthy: Vec<Obstacle>,
    /// Why a later wave cannot start.
    pub unready: Vec<Obstacle>,
}

impl Engine<'_> {
    pub(super) async fn converge_all(&self, objects: Vec<&Desired>, pass: &mut Pass<'_>) -> Report {
        let inventory = &*pass.inventory;
        let jobs = objects.iter().map(|object| async move {
            let Some(entry) = inventory.get(object.id()) else {
                let message = format!("{} is not in the inventory", object.id());
                return Err(Obstacle::new(Cause::Refused, message));
            };
            self.converge(object, entry).await
        });
        let (results, mut report) = (concurrently(jobs).await, Report::default());
        for (object, result) in objects.into_iter().zip(results) {
            let id = object.id().clone();
            let health = match result {
                Ok(converged) => {
                    record(id.clone(), &converged, pass);
                    report.add_health(&id, &converged.health);
                    converged.health
                }
                Err(obstacle) => {
                    let (id, result) = (id.clone(), Err(obstacle.clone()));
                    pass.events.push(Event::Applied { id, result });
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

/// Enters what happened to an object in the inventory and in the events.
fn record(id: ObjectId, converged: &Converged, pass: &mut Pass<'_>) {
    let Some(entry) = pass.inventory.get_mut(&id) else {
        return;
    };
    let (action, live) = (converged.action, converged.live.as_ref());
    let [old, new] = [entry.written, converged.written].map(|it| Some(it?.owner_metadata));
    entry.written = converged.written.or(entry.written);
    entry.autoscaled = converged.autoscaled;
    entry.verified = live.map(|live| live.fields);
    if let Some(live) = live.filter(|_| id.kind == "StatefulSet") {
        entry.replicas = live.replicas;
    }
    if id.is_job_or_pod() {
        entry.succeeded = converged.health.succeeded();
    }
    let is_first = !entry.acquired && live.is_some();
    entry.acquired |= is_first;
    if is_first || action != Action::Unchanged {
        entry.last_action = Some(action);
        let result = Ok(action);
        pass.events.push(match is_first || old != new {
            true => Event::Applied { id, result },
            false => Event::Repaired { id, action },
        });
    }
}

impl Report {
    fn add_health(&mut self, id: &ObjectId, health: &Health) {
        let cause = match health.state {
            State::Failed => Cause::Unhealthy,
            _ => Cause::NotHealthy,
        };
        let obstacle = || Obstacle::new(cause, format!("{id}: {}", health.message));
        let is_unhealthy = health.state != State::Current;
        self.unhealthy.extend(is_unhealthy.then(obstacle));
        // A later wave waits for a Job to finish. It does not wait for a PersistentVolumeClaim,
        // because it may hold the claim's first consumer.
        if (health.unfinished && id.kind == "Job") || (is_unhealthy && !id.is_claim()) {
            self.unready.push(obstacle());
        }
    }
}
