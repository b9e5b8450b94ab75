//! Decides which revision the spec asks for, and starts its rollout if it passes every check.
//!
//! A render happens only for inputs that neither the served nor the newest revision has. It is
//! stored when its rollout starts, so a refused spec leaves nothing behind.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::candidate::{self, Candidate, Rendered};
use super::config::Config;
use super::problem::{Circumstances, Problem};
use super::reconcile::{Error, RENDER_REQUESTED_AT, Reconcile};
use super::record::{RenderInputs, Revision, Serving};
use super::source::Source;
use super::storage::Content;
use super::{dependencies, version};
use crate::api::{BundleInstance, Reason};
use crate::apply::{CrdSafety, Engine, Hash, Obstacle, Operation, Pass, Rollout, Stage, StuckHook};
use crate::controller::events::Level;
use crate::controller::interests::Topic;
use crate::controller::retry;

/// However soon a plugin wants its render made again, it is not before this.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(5);
/// The longest sleep towards an expiry. Timers stand still while a machine is suspended.
const EXPIRY_RECHECK: Duration = Duration::from_secs(3600);

/// A rollout that was refused. It is not rendered and checked again at every drift event.
pub struct Refusal {
    /// Of all that the verdict is known to depend on.
    key: (Hash, Option<Instant>),
    problem: Problem,
    since: Instant,
    until: Instant,
}

pub enum Selection {
    /// The revision being served is the one asked for.
    Served,
    Started,
}

pub enum Wanted {
    Stored(u32, Operation),
    Rendered {
        source: Source,
        config: Config,
        settings: Hash,
    },
}

/// All but the Bundle that a render depends on. This hash is stored, so an input that is added
/// later must leave it alone unless that input is set.
pub fn settings(instance: &BundleInstance, config: &str) -> Hash {
    let requested = instance.annotations().get(RENDER_REQUESTED_AT);
    let hash = Hash::of(&(config, &instance.spec.install_namespace, requested));
    match instance.release_name() {
        name if name == instance.name_any() => hash,
        name => Hash::of(&(hash, name)),
    }
}

impl Reconcile<'_> {
    /// `None` if the spec asks for what is being served.
    pub(super) async fn wanted(&mut self, engine: &Engine<'_>) -> Result<Option<Wanted>, Problem> {
        let served = self.record.served().map(|revision| revision.number);
        if let Some(pinned) = self.instance.spec.pinned_revision.map(i32::unsigned_abs) {
            let revision = self.record.revision(Some(pinned));
            if served != Some(pinned) && revision.is_some_and(|it| it.has_expired(Timestamp::now()))
            {
                let message = format!(
                    "revision {pinned} has expired, as its certificates may have; install its version again, with allowDowngrade"
                );
                return Err(Problem::failure(self.refusal_reason(), message));
            }
            let operation = if self.record.installed.is_some() {
                Operation::Rollback
            } else {
                self.record.forwards()
            };
            return Ok((served != Some(pinned)).then_some(Wanted::Stored(pinned, operation)));
        }

        let config = self.config(&engine.writer).await?;
        let (spec, settings) = (&self.instance.spec, settings(&self.instance, &config.text));
        // With its Bundle gone, a revision is taken to be of the Bundle that had the name.
        let source = self.source.as_ref().ok();
        let identity = source.map(|source| &source.identity);
        let inputs = RenderInputs {
            bundle_name: &spec.bundle_name,
            digest: source.map(|source| source.digest.as_str()),
            class: identity.map(|it| it.class.as_str()),
            settings,
        };
        // A rollout is not interrupted by its own expiry until its objects are in place.
        let (now, applying) = (Timestamp::now(), self.record.applying());
        let fits = |revision: &&Revision| {
            revision.is_of(&inputs)
                && (!revision.has_expired(now) || applying == Some(revision.number))
        };
        if let Some(number) = self.record.served().filter(fits).map(|it| it.number) {
            self.record.rejected = None;
            let revisions = self.record.revisions.iter_mut();
            for revision in revisions.filter(|revision| revision.number == number) {
                // The same values may have moved to a Secret, and the identity may not be on record.
                revision.values_secret.clone_from(&spec.values_secret_name);
                revision.identity = revision.identity.take().or_else(|| identity.cloned());
            }
            return Ok(None);
        }
        let newest = self.record.revisions.last();
        let number = |revision: &Revision| revision.number;
        let tried = newest.filter(|it| it.is_of(&inputs)).map(number);
        let newest = newest.filter(fits).map(number);
        if let Some(rejected) = self
            .record
            .rejected
            .as_ref()
            .filter(|rejected| Some(rejected.revision) == tried)
        {
            return Err(Problem::failure(Reason::UpgradeFailed, &rejected.message));
        }
        Ok(Some(match newest {
            Some(number) => Wanted::Stored(number, self.record.forwards()),
            None => Wanted::Rendered {
                source: self.source.clone()?,
                config,
                settings,
            },
        }))
    }

    pub(super) async fn select(
        &mut self,
        engine: &Engine<'_>,
    ) -> Result<Result<Selection, Problem>, Error> {
        let wanted = match self.wanted(engine).await {
            Ok(Some(wanted)) => wanted,
            Ok(None) => return Ok(Ok(Selection::Served)),
            Err(problem) => return Ok(Err(problem)),
        };
        if self.instance.spec.pinned_revision.is_none()
            && let Err(problem) = dependencies::await_dependencies(self.context, &self.instance)
        {
            return Ok(Err(problem));
        }
        // Post-hooks that have begun run to their end, since the next rollout may not have them.
        if (self.record.rolling()).is_some_and(|serving| serving.rollout.stage == Stage::PostHooks)
        {
            self.serve(engine).await?;
        }
        let started = self.try_start(engine, wanted).await?;
        if started.is_ok() {
            self.record.rejected = None;
        }
        Ok(started.map(|()| Selection::Started))
    }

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
    async fn await_hook(&mut self, engine: &Engine<'_>) -> Result<Option<StuckHook>, Problem> {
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
                    survey: (engine.survey(&content.plan, operation).await).map_err(blocked)?,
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

    /// Has the instance woken when the served revision is to be rendered again.
    pub(super) fn wake_at_expiry(&mut self) {
        let expires = self.record.served().and_then(|revision| revision.expires);
        let left = expires.map(|expires| expires.duration_since(Timestamp::now()));
        if let Some(Ok(left)) = left.map(Duration::try_from) {
            self.wake_after(left.min(EXPIRY_RECHECK));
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
                ) = (source.bundle.name_any(), source);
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
            self.record.inventory.doubt();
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

    pub(super) fn describe_served(&self) -> String {
        let describe = |revision: &Revision| {
            format!(
                "revision {} of Bundle {}",
                revision.number, revision.bundle_name
            )
        };
        self.record.served().map(describe).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// Another value would render every stored installation anew.
    #[test]
    fn the_settings_hash_is_that_of_format_1() {
        let hash = |spec, annotations| {
            let metadata = json!({"name": "shop", "annotations": annotations});
            let instance = from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
            json!(settings(&instance, r#"{"n": 3}"#))
        };
        let named =
            |name| json!({"bundleName": "b", "installNamespace": "prod", "releaseName": name});
        let released = 16260017878502721814_u64;
        assert_eq!(hash(named(None), json!({})), released);
        assert_eq!(hash(named(Some("shop")), json!({})), released);
        assert_ne!(hash(named(Some("db")), json!({})), released);
        let requested = json!({RENDER_REQUESTED_AT: "now"});
        assert_eq!(hash(named(None), requested), 6212056169311155036_u64);
    }
}
