//! Decides which revision the spec asks for.
//!
//! A render happens only for inputs that neither the served nor the newest revision has, or when
//! the served one has expired.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::config::Config;
use super::dependencies;
use super::problem::Problem;
use super::reconcile::{Error, RENDER_REQUESTED_AT, Reconcile};
use super::record::{RenderInputs, Revision};
use super::source::Source;
use kitbag_api::{BundleInstance, Reason};
use kitbag_apply::Engine;
use kitbag_plan::{Hash, Operation, Stage};

/// The longest sleep towards an expiry. Timers stand still while a machine is suspended.
const EXPIRY_RECHECK: Duration = Duration::from_secs(3600);

pub enum Selection {
    /// The revision being served is the one asked for.
    Served,
    Started,
}

pub enum Wanted {
    Stored(u32, Operation),
    Rendered {
        source: Box<Source>,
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
                source: self.source.clone()?.into(),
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
            // The server may show a hook's end before the watch does, and its result must be noted.
            if (self.record.rolling()).is_some_and(|serving| serving.rollout.hooks.started) {
                match self.await_hook(engine).await {
                    Ok(Some(_stuck)) => {}
                    Ok(None) => {
                        return Ok(Err(Problem::waiting(
                            Reason::Progressing,
                            "a post-hook has just ended",
                        )));
                    }
                    Err(problem) => return Ok(Err(problem)),
                }
            }
        }
        let started = self.try_start(engine, wanted).await?;
        if started.is_ok() {
            self.record.rejected = None;
        }
        Ok(started.map(|()| Selection::Started))
    }

    /// Has the instance woken when the served revision is to be rendered again.
    pub(super) fn wake_at_expiry(&mut self) {
        let expires = self.record.served().and_then(|revision| revision.expires);
        let left = expires.map(|expires| expires.duration_since(Timestamp::now()));
        if let Some(Ok(left)) = left.map(Duration::try_from) {
            self.wake_after(left.min(EXPIRY_RECHECK));
        }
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
