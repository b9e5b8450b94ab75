//! Deletes or releases all that the inventory has, whatever state the last rollout is in.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kitbag_apply::{Deletion, Engine, Outcome, Pass};
use kitbag_lifecycle::{EventReason, has_finalizer};
use kitbag_plan::Plan;

use crate::engine::service_account_fault;
use crate::error::Error;
use crate::reconcile::{Reconcile, now};

impl Reconcile<'_> {
    /// The garbage collector removes its `orphan` finalizer as soon as it has orphaned the objects.
    /// For a time that the watch did not cover, only the objects tell of `--cascade=orphan`.
    pub async fn note_deletion(&mut self, engine: &Engine<'_>) -> Result<(), Error> {
        let (signs, record) = (self.cache.deletion.clone(), &self.seen.record);
        (signs.orphaning).fetch_or(has_finalizer(&self.seen.instance, "orphan"), Relaxed);
        if !signs.is_complete.swap(true, Relaxed) && !signs.orphaning.load(Relaxed) {
            let reading = async {
                let found = engine.was_orphaned(&record.inventory, record.rolling().is_some());
                Ok::<_, Error>(match found.await? {
                    Some(orphaned) => orphaned,
                    None => self.storage.is_marker_orphaned(&record.uid).await?,
                })
            };
            let found = (reading.await).inspect_err(|_| signs.is_complete.store(false, Relaxed))?;
            signs.orphaning.fetch_or(found, Relaxed);
        }
        (self.seen).note_deletion(signs.orphaning.load(Relaxed), self.host, now());
        self.save().await
    }

    pub async fn uninstall(&mut self, engine: &Engine<'_>) -> Result<(), Error> {
        let mut engine = engine.clone();
        if self.seen.orphans_objects() {
            // Releasing uses the controller's rights, so that it works without the service account.
            (engine.deletion, engine.writer) = (Deletion::Orphan, self.client.for_bundle());
        } else if let Some(why) = service_account_fault(self.client, &self.seen.instance).await {
            self.seen.fail_uninstall(&why);
        } else if let Err(blocker) = self.cancel_stuck_hook(&engine).await {
            match blocker.is_failure() {
                true => self.seen.fail_uninstall(&blocker.message),
                false => self.seen.rollout_blocker = Some(blocker),
            }
        }
        if self.seen.rollout_blocker.is_some() {
            return Ok(());
        }
        let plan = self.delete_hooks_plan().await?;
        let engine = self.masking(&engine, &plan);
        while let Some(state) = &mut self.seen.record.deletion {
            let mut events = Vec::new();
            let mut pass = Pass {
                inventory: &mut self.seen.record.inventory,
                events: &mut events,
            };
            let outcome = engine
                .uninstall(&plan, &mut state.uninstall, &mut pass)
                .await;
            self.note_objects(events);
            match outcome {
                Outcome::Checkpoint => self.save().await?,
                Outcome::Blocked(obstacles) => {
                    self.seen.note_uninstall(&obstacles, now());
                    return self.save().await;
                }
                Outcome::Done => break,
            }
        }
        Ok(())
    }

    /// If the revision is lost, the uninstall goes on without its hooks.
    async fn delete_hooks_plan(&mut self) -> Result<Arc<Plan>, Error> {
        let Some(number) = self.seen.delete_hooks_revision() else {
            return Ok(Arc::default());
        };
        match self.plan(number).await {
            Err(error) if error.is_loss() => {
                self.seen
                    .event(EventReason::HooksSkipped, error.to_string());
                Ok(self.cache.plans.entry(number).or_default().clone())
            }
            plan => Ok(plan?),
        }
    }
}
