//! Decides which revision the spec asks for, and starts its rollout if it passes every check.
//!
//! A render happens only for inputs that neither the served nor the newest revision has. It is
//! stored when its rollout starts, so a refused spec leaves nothing behind.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::problem::{Circumstances, Problem};
use super::reconcile::{Error, RENDER_REQUESTED_AT, Reconcile};
use super::record::{RenderInputs, Revision, Serving};
use super::source::Source;
use super::storage::Content;
use super::{dependencies, version};
use crate::api::{BundleInstance, Reason};
use crate::apply::{CrdSafety, Engine, Hash, Operation, Pass, Rollout, Stage, Survey};
use crate::controller::events::Level;
use crate::controller::interests::Topic;
use crate::controller::retry;

const WARNINGS_SHOWN: usize = 10;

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
        config: String,
        settings: Hash,
    },
}

/// A rollout that has passed its checks.
struct Candidate {
    content: Content,
    warnings: Vec<String>,
    operation: Operation,
    survey: Survey,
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
            let operation = if self.record.installed.is_some() {
                Operation::Rollback
            } else {
                Operation::Install
            };
            return Ok((served != Some(pinned)).then_some(Wanted::Stored(pinned, operation)));
        }

        let config = self.config(&engine.writer).await?;
        let (spec, settings) = (&self.instance.spec, settings(&self.instance, &config));
        // With its Bundle gone, a revision is taken to be of the Bundle that had the name.
        let source = self.source.as_ref().ok();
        let class = source.map(|source| source.class.name());
        let inputs = RenderInputs {
            bundle_name: &spec.bundle_name,
            digest: source.map(|source| source.digest.as_str()),
            class: class.as_deref(),
            settings,
        };
        let fits = |revision: &&Revision| revision.is_of(&inputs);
        if let Some(number) = self.record.served().filter(fits).map(|it| it.number) {
            self.record.rejected = None;
            let revisions = self.record.revisions.iter_mut();
            for revision in revisions.filter(|revision| revision.number == number) {
                // The same values may have moved to a Secret, and the class may not be on record.
                revision.values_secret.clone_from(&spec.values_secret_name);
                revision.class = revision.class.take().or(class.clone());
            }
            return Ok(None);
        }
        let newest = self
            .record
            .revisions
            .last()
            .filter(fits)
            .map(|revision| revision.number);
        if let Some(rejected) = self
            .record
            .rejected
            .as_ref()
            .filter(|rejected| Some(rejected.revision) == newest)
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
                Ok(candidate) => return self.start(engine, wanted, candidate).await.map(Ok),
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

    async fn check(&self, engine: &Engine<'_>, wanted: &Wanted) -> Result<Candidate, Problem> {
        let failure = self.refusal_reason();
        self.check_service_account()
            .await
            .map_err(|why| Problem::failure(failure, why))?;
        let (content, warnings, operation) = match wanted {
            Wanted::Stored(number, operation) => {
                (self.stored(*number).await?, Vec::new(), *operation)
            }
            Wanted::Rendered { source, config, .. } => {
                self.check_version(source)?;
                let (content, warnings) =
                    self.render(source, config.clone(), &engine.writer).await?;
                (content, warnings, self.record.forwards())
            }
        };
        let safety = if self.instance.spec.skip_crd_upgrade_safety {
            CrdSafety::Skip
        } else {
            CrdSafety::Check
        };
        let survey = engine
            .preflight(&content.plan, operation, safety, &self.record.inventory)
            .await;
        let survey = survey.map_err(|obstacles| {
            let problem = Problem::of(
                &obstacles,
                Circumstances {
                    failure,
                    patient: true,
                },
            );
            problem.unwrap_or_else(|| Problem::failure(failure, "the checks failed"))
        })?;
        Ok(Candidate {
            content,
            warnings,
            operation,
            survey,
        })
    }

    fn check_version(&self, source: &Source) -> Result<(), Problem> {
        version::refusal(&self.record, &self.instance.spec, source.version.as_deref())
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
            content,
            warnings,
            operation,
            survey,
        } = candidate;
        let number = match wanted {
            Wanted::Stored(number, _) => number,
            Wanted::Rendered {
                source, settings, ..
            } => {
                let number = self.record.next_number();
                let parts = self.store_revision(&content).await?;
                let class = Some(source.class.name());
                let (
                    bundle_name,
                    Source {
                        digest, version, ..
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
                    class,
                    values_secret: self.instance.spec.values_secret_name.clone(),
                    expires: None,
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
        let rollout = Rollout::new(operation, self.record.next_run());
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
        for warning in warnings.iter().take(WARNINGS_SHOWN) {
            self.event(Level::Warning, "RenderWarning", warning);
        }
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
