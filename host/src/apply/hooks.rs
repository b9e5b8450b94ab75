//! Runs the hooks of one moment, one after another, and cleans up after the last.
//!
//! A hook's object bears the name of the run that made it. So a pass that follows a crash finds it
//! and waits for it, and does not start it again.

use std::sync::Arc;

use serde_json::json;

use super::converge::refusal;
use super::engine::{Engine, Outcome, Pass};
use super::event::{Cause, Event, Obstacle};
use super::inventory::{Action, Entry};
use super::live::{HOOK_RUN, Live};
use super::ownership::{SHARD, shard_of};
use super::plan::{Desired, Hook, Moment, Plan};
use super::progress::HookRun;
use super::remove::Removal;

enum Step {
    Succeeded,
    Failed(String),
}

impl Engine<'_> {
    pub(super) async fn run_hooks(
        &self,
        plan: &Plan,
        moment: Moment,
        run: &mut HookRun,
        pass: &mut Pass<'_>,
    ) -> Outcome {
        let hooks: Vec<_> = plan.hooks_at(moment).collect();
        if run.failure.is_none() && run.done < hooks.len() {
            if pass.record(
                hooks
                    .iter()
                    .copied()
                    .filter(|hook| !plan.manages(hook.id())),
            ) {
                return Outcome::Checkpoint;
            }
            let name = format!("{}-{moment:?}", run.name);
            while let Some(hook) = hooks.get(run.done).filter(|_| run.failure.is_none()) {
                match self.run_hook(plan, hook, moment, &name, pass).await {
                    Ok(Step::Succeeded) => run.done += 1,
                    Ok(Step::Failed(why)) => {
                        run.failure = Some(format!("{moment:?} hook {}: {why}", hook.id()))
                    }
                    Err(obstacle) => return obstacle.into(),
                }
            }
            // The clean-up removes the evidence, so the result is stored first.
            return Outcome::Checkpoint;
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
        let mut obstacles = self
            .remove(|entry| spent.contains(&&entry.address.id), pass)
            .await;
        obstacles.extend(
            run.failure
                .iter()
                .map(|failure| Obstacle::new(Cause::HookFailed, failure)),
        );
        if obstacles.is_empty() {
            run.done = 0;
        }
        obstacles.into()
    }

    async fn run_hook(
        &self,
        plan: &Plan,
        hook: &Desired,
        moment: Moment,
        run: &str,
        pass: &mut Pass<'_>,
    ) -> Result<Step, Obstacle> {
        let id = hook.id();
        let replaced = id.is_task() || hook.hook.as_ref().is_some_and(|hook| hook.delete_before);
        if !replaced || is_permanent(plan, hook) {
            // The owner may be in a foreground deletion, which would collect an anchored object.
            let unanchored = Desired {
                keep: true,
                ..hook.clone()
            };
            let report = self
                .converge_all(
                    vec![if is_deletion(moment) {
                        &unanchored
                    } else {
                        hook
                    }],
                    pass,
                )
                .await;
            let unestablished = report.unhealthy.into_iter().filter(|_| id.is_crd());
            return report
                .failures
                .into_iter()
                .chain(unestablished)
                .next()
                .map_or(Ok(Step::Succeeded), Err);
        }

        let live = self.start_hook(hook, moment, run, pass).await?;
        if !id.is_task() {
            return Ok(Step::Succeeded);
        }
        pass.events.push(Event::Waited {
            id: id.clone(),
            health: live.health.clone(),
        });
        match live.health.ending() {
            Some(true) => Ok(Step::Succeeded),
            Some(false) => Ok(Step::Failed(live.health.message.clone())),
            None => {
                let message = format!("waiting for {moment:?} hook {id}: {}", live.health.message);
                Err(Obstacle::new(Cause::HookRunning, message))
            }
        }
    }

    /// This run's object of a hook, made if need be in place of an earlier one.
    async fn start_hook(
        &self,
        hook: &Desired,
        moment: Moment,
        run: &str,
        pass: &mut Pass<'_>,
    ) -> Result<Arc<Live>, Obstacle> {
        let (id, address) = (hook.id(), &hook.address);
        let of_this_run = |live: &Arc<Live>| live.hook_run.as_deref() == Some(run);
        let watch = self.cluster.watches.of(address, self.owner()).await;
        // With `ttlSecondsAfterFinished: 0`, a Job is gone the moment it ends.
        let ended = watch
            .ending(id)
            .filter(|live| live.health.ending().is_some());
        if let Some(live) = watch
            .get(id)
            .filter(of_this_run)
            .or(ended.filter(of_this_run))
        {
            return Ok(live);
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
                    return Ok(live);
                }
                let patch =
                    json!({"metadata": {"uid": old.metadata.uid, "labels": {SHARD: shard}}});
                let reply = self.writer.merge(&address.path(), &patch).await;
                let relabelled = reply.and_then(|reply| reply.parse());
                let relabelled = relabelled.map_err(|error| refusal("label", hook, &error))?;
                return Ok(watch.wrote(id, &relabelled));
            }
            self.claim(
                &live,
                pass.inventory
                    .get(id)
                    .unwrap_or(&Entry::unwritten(address.clone())),
            )?;
            let deleted = self.delete(address, &old.metadata, "Background").await;
            if deleted.map_err(|error| refusal("delete", hook, &error))? == Removal::Terminating {
                return Err(Obstacle::terminating(id));
            }
        }

        let mut body = hook.body();
        self.marks
            .put_on(&mut body, self.anchors(hook) && !is_deletion(moment));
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
        Ok(live)
    }
}

/// Whether a hook's object is applied in place, and stays whatever its clean-up rules say.
fn is_permanent(plan: &Plan, hook: &Desired) -> bool {
    let stays = hook.keep || hook.create_only || plan.manages(hook.id());
    hook.id().may_hold_data() || (stays && !hook.id().is_task())
}

fn is_deletion(moment: Moment) -> bool {
    matches!(moment, Moment::PreDelete | Moment::PostDelete)
}
