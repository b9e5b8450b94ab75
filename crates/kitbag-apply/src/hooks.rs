//! Runs the hooks of one moment, one after another, and cleans up after the last.
//!
//! A hook's object bears the name of the run that made it. So a pass that follows a crash finds it
//! and waits for it, and does not start it again.

use std::sync::Arc;

use serde_json::json;

use crate::converge::refusal;
use crate::engine::{Engine, Outcome, Pass};
use crate::remove::Removal;
use kitbag_plan::event::{Cause, Event, Obstacle};
use kitbag_plan::inventory::{Action, Entry};
use kitbag_plan::live::{HOOK_RUN, Live};
use kitbag_plan::ownership::{SHARD, shard_of};
use kitbag_plan::plan::{Desired, Hook, HookEvent, Plan};
use kitbag_plan::progress::HookRun;

enum Step {
    Succeeded,
    Failed(String),
}

/// What became of the attempt to put this run's object of a hook in place.
enum Start {
    Present(Arc<Live>),
    /// It was created, and is gone before it was seen to end.
    Vanished,
    /// Someone has marked the object of an earlier run `keep`.
    Kept,
}

impl Engine<'_> {
    pub(super) async fn run_hooks(
        &self,
        plan: &Plan,
        hooks: &[&Desired],
        moment: HookEvent,
        run: &mut HookRun,
        pass: &mut Pass<'_>,
    ) -> Outcome {
        if run.failure.is_none() && run.done < hooks.len() {
            if pass.record(
                hooks
                    .iter()
                    .copied()
                    .filter(|hook| !plan.manages(hook.id())),
            ) {
                return Outcome::Checkpoint;
            }
            while let Some(hook) = hooks.get(run.done).filter(|_| run.failure.is_none()) {
                match self.run_hook(plan, hook, moment, run, pass).await {
                    Ok(Step::Succeeded) => {
                        run.done += 1;
                        run.succeeded
                            .extend(hook.id().is_task().then(|| hook.id().clone()));
                    }
                    Ok(Step::Failed(why)) => {
                        run.failure = Some(format!("{} hook {}: {why}", moment.as_str(), hook.id()))
                    }
                    Err(obstacle) => return obstacle.into(),
                }
                run.started = false;
            }
            // The clean-up removes the evidence, so the result is stored first.
            return Outcome::Checkpoint;
        }

        if run.may_have_written {
            if let Err(obstacle) = self.keep_hook_writes(plan, moment, pass.inventory).await {
                return obstacle.into();
            }
            run.may_have_written = false;
        }
        let spent = hooks.iter().enumerate().filter(|(index, object)| {
            let wants = |hook: &Hook| match (*index).cmp(&run.done) {
                std::cmp::Ordering::Less => hook.delete_on_success,
                std::cmp::Ordering::Equal => hook.delete_on_failure,
                std::cmp::Ordering::Greater => false,
            };
            object.hook.as_ref().is_some_and(wants) && !is_permanent(plan, object)
        });
        let spent: Vec<_> = spent.map(|(_, object)| object.id()).collect();
        let is_spent = |entry: &Entry| spent.contains(&&entry.address.id);
        let mut obstacles = match self.remove(is_spent, pass).await {
            Outcome::Checkpoint => return Outcome::Checkpoint,
            Outcome::Blocked(obstacles) => obstacles,
            Outcome::Done => Vec::new(),
        };
        obstacles.extend(
            run.failure
                .iter()
                .map(|failure| Obstacle::new(Cause::HookFailed, failure)),
        );
        if obstacles.is_empty() {
            run.done = 0;
            run.succeeded.clear();
        }
        obstacles.into()
    }

    async fn run_hook(
        &self,
        plan: &Plan,
        hook: &Desired,
        moment: HookEvent,
        run: &mut HookRun,
        pass: &mut Pass<'_>,
    ) -> Result<Step, Obstacle> {
        let id = hook.id();
        let replaced = id.is_task() || hook.hook.as_ref().is_some_and(|hook| hook.delete_before);
        if !replaced || is_permanent(plan, hook) {
            return self.apply_hook(hook, pass).await;
        }

        let name = format!("{}-{}", run.name, moment.as_str());
        let live = match self.start_hook(hook, &name, run.started, pass).await? {
            Start::Present(live) if id.is_task() => live,
            Start::Present(_) => return Ok(Step::Succeeded),
            Start::Kept if !id.is_task() => return self.apply_hook(hook, pass).await,
            Start::Kept => {
                let why = "that of an earlier run is marked keep; delete it or remove the mark";
                return Ok(Step::Failed(why.into()));
            }
            Start::Vanished => {
                let why = "it was deleted before it was seen to end, and is not run again until the spec changes";
                return Ok(Step::Failed(why.into()));
            }
        };
        (run.started, run.may_have_written) = (true, true);
        let health = self.health(id, &live).await;
        pass.events.push(Event::Waited {
            id: id.clone(),
            health: health.clone(),
        });
        match health.ending() {
            Some(true) => Ok(Step::Succeeded),
            Some(false) => Ok(Step::Failed(health.message)),
            None => Err(Obstacle::hook_running(
                format_args!("{} hook {id}", moment.as_str()),
                &health,
            )),
        }
    }

    /// For a hook whose object is changed in place.
    async fn apply_hook(&self, hook: &Desired, pass: &mut Pass<'_>) -> Result<Step, Obstacle> {
        let report = self.converge_all(vec![hook], pass).await;
        let unestablished = report.unhealthy.into_iter().filter(|_| hook.id().is_crd());
        let mut obstacles = report.failures.into_iter().chain(unestablished);
        obstacles.next().map_or(Ok(Step::Succeeded), Err)
    }

    /// Finds this run's object of a hook, or makes it in place of an earlier one.
    async fn start_hook(
        &self,
        hook: &Desired,
        run: &str,
        started: bool,
        pass: &mut Pass<'_>,
    ) -> Result<Start, Obstacle> {
        let (id, address) = (hook.id(), &hook.address);
        let of_this_run = |live: &Arc<Live>| live.hook_run.as_deref() == Some(run);
        let watch = self.cluster.watches.of(address, self.owner()).await;
        let present = watch.get(id).filter(of_this_run);
        // With `ttlSecondsAfterFinished: 0`, a Job is gone the moment it ends.
        let last = watch.ending(id).filter(of_this_run);
        let started = started || last.is_some();
        if let Some(live) = present.or(last.filter(|live| live.health.ending().is_some())) {
            return Ok(Start::Present(live));
        }

        if let Some((_, old)) = self
            .read(address)
            .await
            .map_err(|error| refusal("read", hook, &error))?
        {
            let live = Arc::new(Live::of(id, &old));
            if of_this_run(&live) {
                // It was started in another shard. Only with our label does the watch see it end.
                let shard = self.marks.shard_for(hook.body());
                if !id.is_task() || shard == json!(shard_of(&old.metadata)) {
                    return Ok(Start::Present(live));
                }
                let patch =
                    json!({"metadata": {"uid": old.metadata.uid, "labels": {SHARD: shard}}});
                let reply = self.writer.merge(&address.path(), &patch).await;
                let relabelled = reply.and_then(|reply| reply.parse());
                let relabelled = relabelled.map_err(|error| refusal("label", hook, &error))?;
                return Ok(Start::Present(watch.wrote(id, &relabelled)));
            }
            if started {
                return Ok(Start::Vanished);
            }
            self.claim(
                &live,
                pass.inventory
                    .get(id)
                    .unwrap_or(&Entry::unwritten(address.clone())),
            )?;
            if hook.is_kept_by_hand(&old.metadata) {
                return Ok(Start::Kept);
            }
            let deleted = self.delete_to_replace(address, &old).await;
            if deleted.map_err(|error| refusal("delete", hook, &error))? == Removal::Terminating {
                return Err(Obstacle::terminating(id));
            }
        } else if started {
            return Ok(Start::Vanished);
        } else if (pass.inventory.get(id)).is_some_and(|entry| entry.last_action.is_some()) {
            self.await_pods_of_deleted(id).await?;
        }

        let mut body = hook.body();
        self.marks.put_on(&mut body, self.anchors(hook));
        body["metadata"]["annotations"][HOOK_RUN] = run.into();
        let created = self
            .create(hook, &body)
            .await
            .and_then(|reply| reply.parse());
        let live = watch.wrote(
            id,
            &created.map_err(|error| refusal("create", hook, &error))?,
        );
        if let Some(entry) = pass.inventory.get_mut(id) {
            (entry.claimed, entry.written, entry.last_action) = (true, None, Some(Action::Created));
        }
        pass.events.push(Event::Applied {
            id: id.clone(),
            result: Ok(Action::Created),
        });
        Ok(Start::Present(live))
    }
}

/// Whether a hook's object is applied in place, and stays whatever its clean-up rules say.
fn is_permanent(plan: &Plan, hook: &Desired) -> bool {
    let stays = hook.keep || hook.create_only || plan.manages(hook.id());
    hook.id().may_hold_data() || (stays && !hook.id().is_task())
}
