//! The finalizer: from any phase, it deletes or releases all that the inventory has.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::dependencies;
use super::problem::Problem;
use super::reconcile::{self, Error, FINALIZER, Reconcile};
use super::record::Leaving;
use crate::events::Level;
use crate::objects;
use kitbag_api::{DeletionPolicy, Reason};
use kitbag_apply::{Deletion, Engine, Outcome, Pass};
use kitbag_plan::{Cause, HealthChecks, Plan, Uninstall};

pub const SKIP_HOOKS: &str = "core.rukpak.io/skip-delete-hooks";
const WAY_OUT: &str = "deletionPolicy: Orphan would leave the objects and finish the deletion";

impl Reconcile<'_> {
    pub(super) async fn uninstall(&mut self) -> Result<(), Error> {
        if !self.record.revisions.is_empty()
            && let Some(trouble) = self.remove_objects().await?
        {
            self.save().await?;
            return self.report(None, Some(&trouble)).await;
        }
        let had_objects = self
            .instance
            .status
            .as_ref()
            .is_some_and(|status| status.object_count > 0);
        if self.record.revisions.is_empty()
            && had_objects
            && self.instance.spec.deletion_policy == DeletionPolicy::Orphan
        {
            // The inventory is lost, but the garbage collector knows what it would take.
            let options = json!({"propagationPolicy": "Orphan", "preconditions": {"uid": self.instance.uid()}});
            if let Some(reply) = self
                .context
                .cluster
                .client
                .delete(&objects::path(&*self.instance), &options)
                .await?
            {
                self.instance = Arc::new(reply.parse()?);
            }
        }
        // Even with no record, since a crash may have left a revision behind.
        self.storage().delete_all().await?;
        self.record = Default::default();
        let others = self
            .instance
            .finalizers()
            .iter()
            .filter(|finalizer| *finalizer != FINALIZER);
        self.set_finalizers(others.cloned().collect()).await?;
        self.memory.uninstalled = true;
        self.event(Level::Normal, "DeletionSucceeded", "uninstalled");
        Ok(())
    }

    async fn remove_objects(&mut self) -> Result<Option<Problem>, Error> {
        let (context, instance, checks) =
            (self.context, self.instance.clone(), HealthChecks::default());
        let mut engine = reconcile::engine(
            &context.cluster,
            &instance,
            context.cluster.client.clone(),
            &checks,
        );
        let mut leaving = self.leaving(&engine).await?;
        if leaving.orphaned || instance.spec.deletion_policy == DeletionPolicy::Orphan {
            engine.deletion = Deletion::Orphan;
        } else {
            let waiting = dependencies::await_dependents(context, &instance).err();
            if leaving.waiting != waiting.is_some() {
                (leaving.waiting, leaving.started) = (waiting.is_some(), Timestamp::now());
                self.record.leaving = Some(leaving.clone());
                self.save().await?;
            }
            if waiting.is_some() {
                return Ok(waiting);
            }
            match self
                .check_service_account()
                .await
                .and_then(|()| self.writer())
            {
                Ok(writer) => engine.writer = writer,
                Err(why) => {
                    self.retry();
                    return Ok(Some(Problem::failure(
                        Reason::DeletionFailed,
                        format!("{why}; {WAY_OUT}"),
                    )));
                }
            }
            if let Err(mut problem) = self.make_way(&engine).await {
                if problem.needs_person {
                    problem = Problem::failure(
                        Reason::DeletionFailed,
                        format!("{}; {WAY_OUT}", problem.message),
                    );
                }
                return Ok(Some(problem));
            }
        }

        let plan = self.hooks_plan(&engine).await?;
        let engine = self.masking(&engine, &plan);
        let obstacles = loop {
            let mut events = Vec::new();
            let mut pass = Pass {
                inventory: &mut self.record.inventory,
                events: &mut events,
            };
            let outcome = engine
                .uninstall(&plan, &mut leaving.uninstall, &mut pass)
                .await;
            self.record.leaving = Some(leaving.clone());
            self.absorb(events);
            match outcome {
                Outcome::Checkpoint => self.save().await?,
                Outcome::Blocked(obstacles) => break obstacles,
                Outcome::Done => return Ok(None),
            }
        };
        let is_hook = obstacles
            .iter()
            .any(|obstacle| matches!(obstacle.cause, Cause::HookFailed | Cause::HookRunning));
        let mut trouble = self.judge(&obstacles, Reason::DeletionFailed, Some(leaving.started));
        if let Some(trouble) = trouble.as_mut().filter(|trouble| trouble.needs_person) {
            if is_hook {
                trouble.message +=
                    &format!("; the annotation {SKIP_HOOKS}: \"true\" would go on without hooks");
            }
            let is_webhook = obstacles
                .iter()
                .any(|obstacle| obstacle.cause == Cause::WebhookDown);
            trouble.message += "; ";
            trouble.message += if is_webhook {
                "mend that webhook, or delete its configuration"
            } else {
                WAY_OUT
            };
        }
        Ok(trouble)
    }

    /// The uninstall's progress, begun if this is its first reconcile.
    async fn leaving(&mut self, engine: &Engine<'_>) -> Result<Leaving, Error> {
        let orphaned = self.is_orphaned(engine).await?;
        let is_new_attempt = self.is_new_attempt();
        if let Some(leaving) = &mut self.record.leaving {
            if is_new_attempt && leaving.uninstall.hooks.retry() {
                leaving.started = Timestamp::now();
            }
            // The server takes `--cascade=orphan` also for an instance that is being deleted.
            let is_news = orphaned && !std::mem::replace(&mut leaving.orphaned, true);
            let leaving = leaving.clone();
            if is_news {
                self.save().await?;
            }
            return Ok(leaving);
        }
        let uninstall = Uninstall::new(self.record.next_run());
        let leaving = self
            .record
            .leaving
            .insert(Leaving {
                started: Timestamp::now(),
                orphaned,
                waiting: false,
                uninstall,
            })
            .clone();
        self.save().await?;
        self.event(
            Level::Normal,
            "DeletionStarted",
            &format!("uninstalling {}", self.describe_served()),
        );
        self.report(None, None).await?;
        Ok(leaving)
    }

    /// The garbage collector takes its finalizer off as soon as it has cut the objects loose. So
    /// for a time that the watch did not cover, only the objects tell of `--cascade=orphan`.
    async fn is_orphaned(&mut self, engine: &Engine<'_>) -> Result<bool, Error> {
        let signs = self.memory.deletion.clone();
        let has_finalizer = self.instance.finalizers().iter().any(|it| it == "orphan");
        signs.orphaning.fetch_or(has_finalizer, Ordering::Relaxed);
        if !signs.is_complete.swap(true, Ordering::Relaxed)
            && !signs.orphaning.load(Ordering::Relaxed)
        {
            let looking = async {
                let (inventory, is_rolling) =
                    (&self.record.inventory, self.record.rolling().is_some());
                Ok::<_, Error>(match engine.was_orphaned(inventory, is_rolling).await? {
                    Some(orphaned) => orphaned,
                    None => self.storage().is_witness_loose(&self.record.uid).await?,
                })
            };
            let found = looking.await;
            let found = found.inspect_err(|_| signs.is_complete.store(false, Ordering::Relaxed))?;
            signs.orphaning.fetch_or(found, Ordering::Relaxed);
        }
        Ok(signs.orphaning.load(Ordering::Relaxed))
    }

    /// The plan whose delete hooks run: that of the revision that was installed, if any was.
    async fn hooks_plan(&mut self, engine: &Engine<'_>) -> Result<Arc<Plan>, Error> {
        let skipped = self
            .instance
            .annotations()
            .get(SKIP_HOOKS)
            .is_some_and(|value| value == "true");
        let Some(number) = self
            .record
            .installed
            .filter(|_| !skipped && engine.deletion != Deletion::Orphan)
        else {
            return Ok(Arc::default());
        };
        match self.plan(number).await {
            Err(error) if error.is_loss() => {
                self.event(Level::Warning, "HooksSkipped", &error.to_string());
                Ok(self.memory.plans.entry(number).or_default().clone())
            }
            plan => Ok(plan?),
        }
    }
}
