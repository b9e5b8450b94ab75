//! Carries the present rollout on, or keeps its revision in place once it is done.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;

use super::problem::{Circumstances, Problem};
use super::reconcile::{self, Error, Reconcile};
use super::record::Rejected;
use super::recovery::BLIP;
use super::select::{Selection, Wanted};
use super::storage;
use crate::events::Level;
use kitbag_api::{Reason, shorten};
use kitbag_apply::{Access, Engine, Outcome, Pass};
use kitbag_plan::{Adoption, Cause, HealthChecks, Mask, Obstacle, Operation, Plan, Stage};

/// A look at what a watch should report, in case the kind cannot be watched.
const RECHECK: Duration = Duration::from_secs(60);

/// Slows repairs to a pass a second, after a burst, when something keeps undoing them.
#[derive(Default)]
pub struct RepairBudget {
    /// Each repair puts this a second later.
    paid_until: Option<Instant>,
}

impl RepairBudget {
    const BURST: Duration = Duration::from_secs(500);
    const COST: Duration = Duration::from_secs(1);

    pub fn spend(&mut self) {
        let now = Instant::now();
        self.paid_until = Some(
            (self.paid_until.unwrap_or(now).max(now) + Self::COST)
                .min(now + Self::BURST + Self::COST),
        );
    }

    fn pause(&self) -> Option<Duration> {
        self.paid_until?
            .checked_duration_since(Instant::now() + Self::BURST)
    }
}

impl Reconcile<'_> {
    pub(super) async fn install(&mut self) -> Result<(), Error> {
        if let Some(pause) = self.memory.repairs.pause() {
            self.wake_after(pause);
            return Ok(());
        }
        let (context, instance) = (self.context, self.instance.clone());
        let mut checks = HealthChecks::default();
        let mut invalid = None;
        for check in &instance.spec.health_checks {
            let failed = check.failed.as_deref();
            let added = checks.add(&check.api_version, &check.kind, &check.current, failed);
            invalid = invalid.or(added.err());
        }
        let writer = self.writer();
        let may_write = writer.is_ok() && !instance.spec.suspend;
        let invalid = invalid
            .or(writer.clone().err())
            .map(|why| Problem::failure(self.refusal_reason(), why));
        let mut engine = reconcile::engine(
            &context.cluster,
            &instance,
            writer.unwrap_or_else(|_| context.cluster.client.clone()),
            &checks,
        );

        if !may_write {
            engine.access = Access::Observe;
        }
        // An invalid spec starts no rollout, but what is installed is still repaired.
        if invalid.is_some() || !may_write {
            let refusal = match invalid {
                Some(problem) => Some(problem),
                None => self.held_back(&engine).await,
            };
            let trouble = self.serve(&engine).await?;
            return self.report(refusal.as_ref(), trouble.as_ref()).await;
        }

        let mut refusal = self.choose(&engine).await?;
        let mut trouble = self.serve_and_announce(&engine).await?;
        if let Some(failure) = trouble
            .clone()
            .filter(|trouble| trouble.needs_person && refusal.is_none())
            && let Some(target) = self.rollback_target()
        {
            let failed = self.record.served().map_or(0, |revision| revision.number);
            match self
                .try_start(&engine, Wanted::Stored(target, Operation::Rollback))
                .await?
            {
                Ok(()) => {
                    let message = format!(
                        "revision {failed} failed and is rolled back to revision {target}: {}",
                        failure.message
                    );
                    refusal = Some(Problem::failure(Reason::UpgradeFailed, &message));
                    self.record.rejected = Some(Rejected {
                        revision: failed,
                        message: shorten(&message, 2048),
                    });
                    self.save().await?;
                    trouble = self.serve(&engine).await?;
                }
                Err(why) => {
                    trouble = Some(
                        failure
                            .explained(format_args!("it cannot be rolled back ({})", why.message)),
                    )
                }
            }
        }
        self.retire_helm_release(&engine).await?;
        self.wake_at_expiry();
        self.report(refusal.as_ref(), trouble.as_ref()).await
    }

    /// An engine that masks the secret values of this plan and of the present config.
    pub(super) fn masking<'e>(&self, engine: &Engine<'e>, plan: &Arc<Plan>) -> Engine<'e> {
        let config = self.memory.config.as_ref();
        let values = config.map(|(_, config)| config.secret_values.clone());
        engine.masking(Mask::for_plan(plan.clone(), values.unwrap_or_default()))
    }

    /// Why the spec is not being acted on, if it is not.
    async fn choose(&mut self, engine: &Engine<'_>) -> Result<Option<Problem>, Error> {
        if std::mem::replace(&mut self.record.adoption, engine.adoption) != engine.adoption {
            self.record.inventory.reopen_adoption();
        }
        // An attempt stays new until it can be told what it asks for.
        if self.instance.spec.pinned_revision.is_none()
            && let Err(problem) = self.config(&engine.writer).await
        {
            return Ok(Some(problem));
        }
        let is_new_attempt = self.is_new_attempt();
        if is_new_attempt {
            self.record.rejected = None;
        }
        match self.select(engine).await? {
            Ok(Selection::Started) => {
                self.save().await?;
                // A dependency's deletion waits only for dependents whose status names a revision.
                if self.record.installed.is_some() || !self.instance.spec.depends_on.is_empty() {
                    self.report(None, None).await?;
                }
            }
            Ok(Selection::Served) => {
                if let Some(serving) = self.record.serving.as_mut().filter(|_| is_new_attempt) {
                    serving.rollout.hooks.retry();
                    serving.started = Timestamp::now();
                    self.save().await?;
                }
            }
            Err(problem) => return Ok(Some(problem)),
        }
        Ok(None)
    }

    /// For a suspended instance: whether there is work that it would otherwise do.
    async fn held_back(&mut self, engine: &Engine<'_>) -> Option<Problem> {
        match self.wanted(engine).await {
            Ok(None) if self.record.rolling().is_none() => None,
            Ok(_) => Some(Problem::waiting(
                Reason::Suspended,
                "it is suspended, with a rollout to come",
            )),
            Err(problem) => Some(problem),
        }
    }

    fn rollback_target(&self) -> Option<u32> {
        let (spec, rolling) = (&self.instance.spec, self.record.rolling()?);
        let wanted = spec.rollback_on_failure && spec.pinned_revision.is_none();
        self.record
            .healthy
            .filter(|healthy| wanted && *healthy != rolling.revision)
    }

    /// The plan of a stored revision.
    pub(super) async fn plan(&mut self, number: u32) -> Result<Arc<Plan>, storage::Error> {
        if let Some(plan) = self.memory.plans.get(&number) {
            return Ok(plan.clone());
        }
        let storage = self.storage();
        let revision = self
            .record
            .revision(Some(number))
            .ok_or_else(|| storage.missing_record())?;
        let plan = Arc::new(storage.load_revision(revision).await?.plan);
        Ok(self.memory.plans.entry(number).or_insert(plan).clone())
    }

    /// What keeps the served revision from being installed and healthy.
    pub(super) async fn serve(&mut self, engine: &Engine<'_>) -> Result<Option<Problem>, Error> {
        let Some(mut serving) = self.record.serving.clone() else {
            return Ok(None);
        };
        let plan = self
            .plan(serving.revision)
            .await
            .map_err(|error| match error.is_loss() {
                true => Error::Lost(error),
                false => error.into(),
            })?;
        let engine = &self.masking(engine, &plan);
        let (operation, was_rolling) = (
            serving.rollout.operation,
            serving.rollout.stage != Stage::Done,
        );
        let obstacles = loop {
            let mut events = Vec::new();
            let mut pass = Pass {
                inventory: &mut self.record.inventory,
                events: &mut events,
            };
            let outcome = engine.advance(&plan, &mut serving.rollout, &mut pass).await;
            if engine.owner_check.has_failed() {
                return Err(Error::Outdated);
            }
            if serving.rollout.stage >= Stage::Health {
                self.record.installed = Some(serving.revision);
            }
            if serving.rollout.stage >= Stage::Prune {
                self.record.healthy = Some(serving.revision);
            }
            self.record.moving &= outcome != Outcome::Done || engine.access != Access::Write;
            if let Some(stored) = &mut self.record.serving {
                stored.rollout = serving.rollout.clone();
            }
            self.absorb(events);
            let warnings = std::mem::take(&mut *engine.warnings.lock());
            self.warn("ServerWarning", warnings);
            self.save().await?;
            match outcome {
                Outcome::Checkpoint => {}
                Outcome::Blocked(obstacles) => break obstacles,
                Outcome::Done => break Vec::new(),
            }
        };

        let failure = match (serving.rollout.stage, operation) {
            (Stage::Done, _) => Reason::RepairFailed,
            (_, Operation::Install) => Reason::InstallFailed,
            _ => Reason::UpgradeFailed,
        };
        if serving.rollout.stage != Stage::Done {
            let started = if engine.access == Access::Write {
                serving.started
            } else {
                Timestamp::now()
            };
            let trouble = self.judge(&obstacles, failure, Some(started));
            // A hook that still runs may have changed objects on purpose.
            if trouble.as_ref().is_some_and(|trouble| trouble.needs_person)
                && !serving.rollout.hooks.may_have_written
            {
                self.hold_healthy(engine, serving.revision).await?;
            }
            return Ok(trouble);
        }
        if was_rolling {
            self.memory
                .plans
                .retain(|number, _| *number == serving.revision);
            self.event(
                Level::Normal,
                &format!("{operation:?}Succeeded"),
                &self.describe_served(),
            );
        }
        Ok(self.judge(&obstacles, failure, None))
    }

    /// A failed upgrade may stand for days, and what is left of the revision before it still serves.
    async fn hold_healthy(&mut self, engine: &Engine<'_>, failed: u32) -> Result<(), Error> {
        let Some(healthy) = self.record.healthy.filter(|healthy| *healthy != failed) else {
            return Ok(());
        };
        let Ok(plan) = self.plan(healthy).await else {
            return Ok(());
        };
        let engine = Engine {
            adoption: Adoption::Never,
            warnings: Arc::default(),
            ..self.masking(engine, &plan)
        };
        let mut events = Vec::new();
        engine
            .repair_previous(
                &plan,
                &mut Pass {
                    inventory: &mut self.record.inventory,
                    events: &mut events,
                },
            )
            .await;
        if engine.owner_check.has_failed() {
            return Err(Error::Outdated);
        }
        // Where the rollout has looked at an object, its verdict stands.
        let judged = std::mem::take(&mut self.health);
        self.absorb(events);
        self.health.extend(judged);
        self.save().await
    }

    /// Makes a problem of obstacles, and sees to the next reconcile. Work that `started` has until
    /// its timeout; even then it goes on, and recovers if it can.
    pub(super) fn judge(
        &mut self,
        obstacles: &[Obstacle],
        failure: Reason,
        started: Option<Timestamp>,
    ) -> Option<Problem> {
        let timeout = self.instance.spec.timeout();
        let spent = |started| {
            let started = self.memory.interruptions.counted_from(started);
            Duration::try_from(Timestamp::now().duration_since(started)).unwrap_or_default()
        };
        let left = started.and_then(|started| timeout.checked_sub(spent(started)));
        // A repair has no timeout, but one failed request is no reason to call a person.
        let is_blip = started.is_none()
            && (obstacles.iter()).all(|obstacle| obstacle.cause == Cause::Transient)
            && (self.memory.retrying_since).is_none_or(|since| since.elapsed() < BLIP);
        let problem = Problem::of(
            obstacles,
            Circumstances {
                failure,
                patient: left.is_some() || is_blip,
            },
        )?;
        self.wake_after(left.unwrap_or(RECHECK).min(RECHECK));

        let is_watched = |cause| {
            matches!(
                cause,
                Cause::NotHealthy | Cause::Unhealthy | Cause::HookRunning | Cause::HookFailed
            )
        };
        if !obstacles.iter().all(|obstacle| is_watched(obstacle.cause)) {
            self.retry();
        }
        let only_waits = !obstacles.iter().any(|obstacle| obstacle.cause.is_failure());
        Some(match started {
            Some(_) if left.is_none() && only_waits => {
                problem.explained(format_args!("timed out after {timeout:?}"))
            }
            _ => problem,
        })
    }
}
