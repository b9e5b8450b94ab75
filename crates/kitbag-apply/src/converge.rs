//! Makes one object what its plan says, with as few requests as will do: none if it is so already.
//!
//! A create fails if the object exists, and a change if the object is not the one that was looked
//! at. So of two owners that race for an object, one gets it and the other looks again.

use std::sync::Arc;

use serde_json::Value;

use crate::change::Found;
use crate::engine::{ATTEMPTS, Access, Engine};
use crate::remove::Removal;
use crate::replicas::Scaling;
use kitbag_client::client::{self, Reply};
use kitbag_client::watch::Watch;
use kitbag_plan::event::{Cause, Obstacle};
use kitbag_plan::fields::{self, Occasion};
use kitbag_plan::health::{Health, State};
use kitbag_plan::inventory::{Action, Entry, Written};
use kitbag_plan::live::{Live, Object};
use kitbag_plan::ownership::Verdict;
use kitbag_plan::plan::{Desired, RECREATE};

pub struct Converged {
    pub action: Action,
    /// `None` for a finished Job that has expired.
    pub live: Option<Arc<Live>>,
    pub health: Health,
    /// Set if there is something new to record.
    pub written: Option<Written>,
    /// As in the inventory.
    pub autoscaled: bool,
}

impl Converged {
    fn absent(health: Health) -> Self {
        Self {
            action: Action::Unchanged,
            live: None,
            health,
            written: None,
            autoscaled: false,
        }
    }
}

enum Failure {
    Request(&'static str, client::Error),
    Obstacle(Obstacle),
}

impl From<Obstacle> for Failure {
    fn from(obstacle: Obstacle) -> Self {
        Self::Obstacle(obstacle)
    }
}

/// One object's way to its desired state.
struct Job<'a> {
    engine: &'a Engine<'a>,
    object: &'a Desired,
    entry: &'a Entry,
    watch: Arc<Watch>,
    /// As a repair would find it.
    scaling: Scaling,
}

impl Engine<'_> {
    pub(super) async fn converge(
        &self,
        object: &Desired,
        entry: &Entry,
    ) -> Result<Converged, Obstacle> {
        let watch = self.cluster.watches.of(&object.address, self.owner()).await;
        let cached = watch.get(object.id());
        let scaling = match &cached {
            Some(live) => self.scaling(object, entry, live, Occasion::Repair).await,
            None => Scaling::AsUsual,
        };
        let job = Job {
            engine: self,
            object,
            entry,
            watch,
            scaling,
        };
        if let Some(live) = cached.clone().filter(|live| job.is_in_sync(live)) {
            return Ok(job.unchanged(live).await);
        }
        // A Job that is not known to have ended may only be out of the watch's sight.
        let has_ended = entry.ending.is_some() || job.last_state().is_some();
        if let Some(expired) = job.expired().filter(|_| has_ended)
            && job.current_write().is_some()
        {
            return Ok(expired);
        }

        let mut likely_absent = cached.is_none() && entry.written.is_none() && !entry.found;
        let mut attempt = 1;
        loop {
            match Box::pin(job.attempt(likely_absent)).await {
                Ok(converged) => return Ok(converged),
                Err(Failure::Obstacle(obstacle)) => return Err(obstacle),
                // A refused create may be the server's way of saying that the object exists.
                Err(Failure::Request(_, error))
                    if attempt < ATTEMPTS
                        && (error.is_race() || (likely_absent && !error.is_transient())) => {}
                Err(Failure::Request(verb, error)) => return Err(refusal(verb, object, &error)),
            }
            (attempt, likely_absent) = (attempt + 1, false);
        }
    }

    /// Creates an object, and the install namespace if that is what it lacks.
    pub(super) async fn create(
        &self,
        object: &Desired,
        body: &Value,
    ) -> Result<Reply, client::Error> {
        let collection = object.address.collection();
        let created = match self.writer.create(&collection, body).await {
            Err(error)
                if error.is_missing_namespace() && object.id().namespace == self.namespace =>
            {
                match self.make_namespace().await {
                    Err(failure) if failure.is_outage("") => return Err(failure),
                    made => made.map_err(|_| error)?,
                }
                self.writer.create(&collection, body).await
            }
            result => result,
        };
        created.inspect(|reply| self.note_warnings(object.id(), reply))
    }
}

/// A failed write of an object, with the way out if there is one.
pub fn refusal(verb: &str, object: &Desired, error: &client::Error) -> Obstacle {
    let id = object.id();
    let mut obstacle = error.obstacle(format_args!("{verb} {id}"));
    if error.is_immutable() {
        let way_out = if id.may_hold_data() {
            format!("a {} is never recreated, even with {RECREATE}", id.kind)
        } else if object.recreate {
            "it is marked keep on the cluster, so it is not recreated".into()
        } else {
            format!("the annotation {RECREATE}: \"true\" lets it be deleted and created")
        };
        // First, because the server quotes whole specs and the message may be cut.
        obstacle.message = format!(
            "an immutable field of {id} changes ({way_out}): {}",
            obstacle.message
        );
    }
    obstacle
}

impl Job<'_> {
    /// The last write, if it was of this very manifest and these marks.
    fn current_write(&self) -> Option<Written> {
        let written = self
            .entry
            .written
            .filter(|written| written.manifest == self.object.hash);
        written.filter(|written| written.marks == self.engine.marks_hash(self.object))
    }

    fn is_in_sync(&self, live: &Live) -> bool {
        let untouched = |written: Written| {
            written.uid == live.uid
                && [Some(written.fields), self.entry.verified].contains(&Some(live.fields))
        };
        !live.terminating
            && self.scaling != Scaling::Reclaimed
            && live.holder.inventory() == Some(self.engine.owner())
            && self.current_write().is_some_and(untouched)
    }

    /// How the watch saw the Job that we wrote go.
    fn last_state(&self) -> Option<Arc<Live>> {
        let written = self.entry.written?;
        (self.watch.ending(self.object.id())).filter(|last| last.uid == written.uid)
    }

    /// What to make of an absent Job, if it ran and its `ttlSecondsAfterFinished` has removed it.
    fn expired(&self) -> Option<Converged> {
        let id = self.object.id();
        if self.entry.written?.manifest != self.object.hash
            || !id.is_task()
            || self.watch.get(id).is_some()
            || self.object.manifest.value()["spec"]["ttlSecondsAfterFinished"].is_null()
        {
            return None;
        }
        let succeeded = match self.last_state() {
            Some(last) => self.entry.ending.or(last.health.ending())?,
            // It ended and went while nobody watched. Running it twice is the greater harm.
            None => self.entry.ending.unwrap_or(true),
        };
        let health = if succeeded {
            Health::current()
        } else {
            Health::new(State::Failed, "it failed, and has expired")
        };
        Some(Converged::absent(health))
    }

    async fn unchanged(&self, live: Arc<Live>) -> Converged {
        let health = self.engine.health(self.object.id(), &live).await;
        Converged {
            action: Action::Unchanged,
            autoscaled: live.scaler.is_some()
                && (self.entry.autoscaled || self.scaling == Scaling::Autoscaled),
            live: Some(live),
            health,
            written: None,
        }
    }

    async fn wrote(&self, action: Action, object: &Object) -> Converged {
        let live = self.watch.wrote(self.object.id(), object);
        let written = Written {
            uid: live.uid,
            manifest: self.object.hash,
            marks: self.engine.marks_hash(self.object),
            fields: live.fields,
            own_fields: fields::own_fingerprint(&object.metadata),
            anchored: self.engine.anchors_live(self.object, &object.metadata),
        };
        Converged {
            action,
            written: Some(written),
            ..self.unchanged(live).await
        }
    }

    async fn attempt(&self, likely_absent: bool) -> Result<Converged, Failure> {
        let (engine, id) = (self.engine, self.object.id());
        let found = match likely_absent {
            true => None,
            false => engine
                .read(&self.object.address)
                .await
                .map_err(|error| Failure::Request("read", error))?,
        };
        let Some((reply, object)) = found else {
            if let Some(expired) = self.expired() {
                return Ok(expired);
            }
            if engine.access == Access::Observe {
                let health = Health::new(State::NotFound, "it does not exist");
                return Ok(Converged::absent(health));
            }
            self.guard_repair().await?;
            let body = self.object.body_with_replicas(self.entry.replicas);
            return self.create(body, Action::Created).await;
        };

        let live = Arc::new(Live::of(id, &object));
        let same_manifest = self
            .entry
            .written
            .is_some_and(|written| written.manifest == self.object.hash);
        let occasion = match engine.claim(&live, self.entry)? {
            Verdict::Ours if same_manifest => Occasion::Repair,
            Verdict::Ours => Occasion::Change,
            _ => Occasion::Adoption,
        };
        let meta = &object.metadata;
        let (json, address): (Value, _) = (reply.parse().unwrap_or_default(), &self.object.address);
        let found = Found {
            meta,
            live: &live,
            json: &json,
        };
        let (mut body, contested) = engine
            .body_for(self.object, self.entry, &found, occasion)
            .await;
        let anchored = engine.anchors_live(self.object, meta);
        engine.marks.put_on(&mut body, anchored);

        let edited =
            !self.object.create_only && (contested || fields::has_edits(meta, address, &body));
        let same_write = self.current_write().is_some_and(|written| {
            (written.uid, written.own_fields, written.anchored)
                == (live.uid, fields::own_fingerprint(meta), anchored)
        });
        let intact = same_write && !edited && fields::covers(&json, &body);
        if intact || engine.access == Access::Observe {
            let unchanged = self.unchanged(live).await;
            return Ok(Converged {
                live: unchanged.live.filter(|_| intact),
                ..unchanged
            });
        }
        self.guard_repair().await?;
        match engine.change(self.object, meta, body, occasion).await {
            Err(error) if error.is_immutable() && self.object.may_replace(meta) => {
                self.recreate(&object).await
            }
            Err(error) => Err(Failure::Request("apply", error)),
            Ok((action, object)) => Ok(self.wrote(action, &object).await),
        }
    }

    /// Any other write follows one of the stored inventory, which only one controller can make.
    async fn guard_repair(&self) -> Result<(), Obstacle> {
        match self.current_write() {
            Some(_) => self.engine.pass_fence().await,
            None => Ok(()),
        }
    }

    async fn create(&self, mut body: Value, action: Action) -> Result<Converged, Failure> {
        self.engine
            .marks
            .put_on(&mut body, self.engine.anchors(self.object));
        let created = self
            .engine
            .create(self.object, &body)
            .await
            .and_then(|reply| reply.parse());
        Ok(self
            .wrote(
                action,
                &created.map_err(|error| Failure::Request("create", error))?,
            )
            .await)
    }

    async fn recreate(&self, old: &Object) -> Result<Converged, Failure> {
        let successor = (self.object).body_with_replicas(old.spec()["replicas"].as_i64());
        // A manifest that the server would not create must not cost the object that works.
        let mut body = successor.clone();
        self.engine.marks.put_on(&mut body, false);
        let tried = self
            .engine
            .writer
            .try_create(&self.object.address.collection(), &body)
            .await;
        if let Some(error) = tried
            .err()
            .filter(|error| !error.is_race() && !error.is_taken_by_original())
        {
            let mut obstacle = refusal("recreate", self.object, &error);
            if !error.is_outage(&self.object.id().group) {
                obstacle.cause = Cause::Refused;
            }
            return Err(obstacle.into());
        }
        match self
            .engine
            .delete_to_replace(&self.object.address, old)
            .await
        {
            Ok(Removal::Gone) => self.create(successor, Action::Recreated).await,
            Ok(Removal::Terminating) => Err(Obstacle::terminating(self.object.id()).into()),
            Err(error) => Err(Failure::Request("delete", error)),
        }
    }
}
