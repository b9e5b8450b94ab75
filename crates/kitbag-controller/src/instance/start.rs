//! Starts the rollout of a revision, if it passes every check and no hook is running.
//!
//! A render is stored when its rollout starts, so a refused spec leaves nothing behind.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::candidate::{self, Candidate, Rendered};
use super::problem::{Circumstances, Problem};
use super::reconcile::{Error, RENDER_REQUESTED_AT, Reconcile};
use super::record::{Revision, Serving};
use super::select::Wanted;
use super::source::Source;
use super::storage::Content;
use super::version;
use crate::events::Level;
use crate::interests::Topic;
use crate::retry;
use kitbag_api::Reason;
use kitbag_apply::{CrdSafety, Engine, Pass, StuckHook};
use kitbag_plan::{Hash, Obstacle, Rollout, Stage};

/// However soon a plugin wants its render made again, it is not before this.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(5);

/// A rollout that was refused. It is not rendered and checked again at every drift event.
pub struct Refusal {
    /// Of all that the verdict is known to depend on.
    key: (Hash, Option<Instant>),
    problem: Problem,
    since: Instant,
    until: Instant,
}

impl Reconcile<'_> {
    /// Starts a rollout unless it is refused, or was a moment ago. The record is then to be saved.
    pub(super) async fn try_start(
        &mut self,
        engine: &Engine<'_>,
        wanted: Wanted,
    ) -> Result<Result<(), Problem>, Error> {
        if let Err(problem) = self.await_hook(engine).await {
            return Ok(Err(problem));
        }
        self.context.interests.state(Topic::Kinds, &self.name);
        let inputs = match &wanted {
            Wanted::Stored(number, _) => Hash::of(&(self.record.attempt, number)),
            Wanted::Rendered {
                source, settings, ..
            } => Hash::of(&(
                self.record.attempt,
                &source.digest,
                settings,
                source.class.name(),
                source.class.version(),
            )),
        };
        let (key, began) = (
            (inputs, self.context.cluster.discovery.changed()),
            Instant::now(),
        );
        let mut refusal = self
            .memory
            .refusal
            .take()
            .filter(|refusal| refusal.key == key);
        let refusal = match refusal.take_if(|refusal| began < refusal.until) {
            Some(recent) => recent,
            None => match self.check(engine, &wanted).await {
                Ok(candidate) => {
                    if let Err(problem) = self.make_way(engine).await {
                        return Ok(Err(problem));
                    }
                    return self.start(engine, wanted, candidate).await.map(Ok);
                }
                Err(problem) => {
                    let since = refusal.as_ref().map_or(began, |refusal| refusal.since);
                    // Finding no turn for another try says nothing new.
                    let problem = refusal
                        .filter(|_| problem.reason == Reason::ProvisionerBusy)
                        .map_or(problem, |refusal| refusal.problem);
                    // A plugin that runs into its time limit must not keep a core busy.
                    let pause =
                        retry::delay(since).max((began.elapsed() * 2).min(Duration::from_secs(60)));
                    Refusal {
                        key,
                        problem,
                        since,
                        until: Instant::now() + pause,
                    }
                }
            },
        };
        self.wake_after(refusal.until.saturating_duration_since(Instant::now()));
        Ok(Err(self.memory.refusal.insert(refusal).problem.clone()))
    }

    /// `Err` while a hook of the present rollout runs.
    pub(super) async fn await_hook(
        &mut self,
        engine: &Engine<'_>,
    ) -> Result<Option<StuckHook>, Problem> {
        let Some(serving) = self.record.rolling() else {
            return Ok(None);
        };
        let (inventory, mut events) = (&self.record.inventory, Vec::new());
        let found = engine
            .await_hook(&serving.rollout, inventory, &mut events)
            .await;
        self.absorb(events);
        // No watch tells when the hook's pod turns out not to start.
        found.map_err(|obstacle| {
            self.retry();
            Problem::waiting(Reason::Progressing, obstacle.message)
        })
    }

    /// Deletes the present rollout's hook if its pod cannot start. `Err` while one runs.
    pub(super) async fn make_way(&mut self, engine: &Engine<'_>) -> Result<(), Problem> {
        let Some(stuck) = self.await_hook(engine).await? else {
            return Ok(());
        };
        let message = format!("{stuck} is deleted, because its pod cannot start");
        if let Err(obstacle) = engine.delete_hook(stuck).await {
            self.retry();
            return Err(self.refusal_for(&[obstacle]));
        }
        self.event(Level::Warning, "HookCancelled", &message);
        Ok(())
    }

    fn refusal_for(&self, obstacles: &[Obstacle]) -> Problem {
        let (failure, patient) = (self.refusal_reason(), true);
        Problem::of(obstacles, Circumstances { failure, patient })
            .unwrap_or_else(|| Problem::failure(failure, "the checks failed"))
    }

    async fn check(&self, engine: &Engine<'_>, wanted: &Wanted) -> Result<Candidate, Problem> {
        self.check_service_account()
            .await
            .map_err(|why| Problem::failure(self.refusal_reason(), why))?;
        let blocked = |obstacle| self.refusal_for(&[obstacle]);
        let candidate = match wanted {
            &Wanted::Stored(number, operation) => {
                let content = self.stored(number).await?;
                Candidate {
                    survey: (engine.find_existing(&content.plan, operation).await)
                        .map_err(blocked)?,
                    rendered: Rendered {
                        content,
                        ..Rendered::default()
                    },
                    operation,
                    helm_release: self.record.helm_release,
                }
            }
            Wanted::Rendered { source, config, .. } => {
                self.check_version(source)?;
                let render = |history| self.render(source, config, &engine.writer, history).boxed();
                candidate::prepare(
                    engine,
                    &self.instance,
                    &source.identity,
                    &self.record,
                    render,
                    blocked,
                )
                .await?
            }
        };
        let safety = if self.instance.spec.skip_crd_upgrade_safety {
            CrdSafety::Skip
        } else {
            CrdSafety::Check
        };
        let (plan, inventory) = (&candidate.rendered.content.plan, &self.record.inventory);
        let obstacles = engine
            .preflight(
                plan,
                candidate.operation,
                safety,
                &candidate.survey,
                inventory,
            )
            .await;
        match obstacles.is_empty() {
            true => Ok(candidate),
            false => Err(self.refusal_for(&obstacles)),
        }
    }

    fn check_version(&self, source: &Source) -> Result<(), Problem> {
        version::refusal(
            &self.record,
            &self.instance.spec,
            &source.identity,
            source.version.as_deref(),
        )
        .map_or(Ok(()), |message| {
            Err(Problem::failure(Reason::DowngradeRefused, message))
        })
    }

    async fn stored(&self, number: u32) -> Result<Content, Problem> {
        let Some(revision) = self.record.revision(Some(number)) else {
            let stored: Vec<_> = self
                .record
                .revisions
                .iter()
                .map(|revision| revision.number)
                .collect();
            let message = format!("revision {number} is not found; the stored ones are {stored:?}");
            return Err(Problem::failure(self.refusal_reason(), message));
        };
        let content = self.storage().load_revision(revision).await;
        let content = content.map_err(|error| {
            if error.is_transient() {
                return Problem::waiting(Reason::Progressing, error);
            }
            let mut problem = Problem::failure(Reason::StorageFailed, &error);
            if error.is_loss() {
                problem.message += &format!(
                    "; restore it, pin another revision, or with none pinned give the annotation \
                     {RENDER_REQUESTED_AT} a new value to render anew"
                );
            }
            problem
        })?;
        content
            .plan
            .check_kinds(&*self.fresh_kinds().await?)
            .map_err(|error| self.unplannable(&error))?;
        Ok(content)
    }

    async fn start(
        &mut self,
        engine: &Engine<'_>,
        wanted: Wanted,
        candidate: Candidate,
    ) -> Result<(), Error> {
        let Candidate {
            rendered:
                Rendered {
                    content,
                    warnings,
                    expires,
                },
            operation,
            survey,
            helm_release,
        } = candidate;
        if content.plan.hides_orphaning() {
            self.storage().store_witness(&engine.marks.owner).await?;
        }
        let number = match wanted {
            Wanted::Stored(number, _) => number,
            Wanted::Rendered {
                source, settings, ..
            } => {
                let number = self.record.next_number();
                let parts = self.store_revision(&content).await?;
                let (
                    bundle_name,
                    Source {
                        digest,
                        version,
                        identity,
                        ..
                    },
                ) = (source.bundle.name_any(), *source);
                let created = Timestamp::now();
                self.record.revisions.push(Revision {
                    number,
                    created,
                    bundle_name,
                    digest,
                    version,
                    settings,
                    parts,
                    identity: Some(identity),
                    values_secret: self.instance.spec.values_secret_name.clone(),
                    expires: expires.map(|expires| expires.max(created + SHORTEST_LIFETIME)),
                });
                number
            }
        };
        // A crash or a lost reply may have kept the interrupted rollout's writes from its record.
        let interrupted = self.record.rolling().map(|serving| serving.rollout.stage);
        if interrupted.is_some_and(|stage| stage <= Stage::Apply) {
            self.record.inventory.force_reapply();
        }
        let mut events = Vec::new();
        engine.admit(
            &content.plan,
            operation,
            &survey,
            &mut Pass {
                inventory: &mut self.record.inventory,
                events: &mut events,
            },
        );
        let run = self.record.next_run();
        let earlier = self.record.serving.as_ref().map(|serving| &serving.rollout);
        let rollout = Rollout::new(&content.plan, operation, run, earlier);
        self.record.helm_release = helm_release;
        self.record.serving = Some(Serving {
            revision: number,
            started: Timestamp::now(),
            rollout,
            warnings: Vec::new(),
        });
        self.memory.plans = [(number, Arc::new(content.plan))].into();
        for surplus in self.record.surplus() {
            self.storage().delete_revision(surplus).await?;
            self.record
                .revisions
                .retain(|revision| revision.number != surplus);
        }

        self.health.clear();
        self.absorb(events);
        self.event(
            Level::Normal,
            &format!("{operation:?}Started"),
            &self.describe_served(),
        );
        self.warn("RenderWarning", warnings);
        Ok(())
    }
}
