//! The state of one reconcile, and the helpers that its steps share.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use kitbag_api::BundleInstance;
use kitbag_apply::Engine;
use kitbag_client::Client;
use kitbag_lifecycle::{Now, Observation};
use kitbag_plan::{Event, Mask, Plan};

use crate::cache::InstanceCache;
use crate::error::Error;
use crate::host::Host;
use crate::prepare::candidate::Candidate;
use crate::store::secrets::{self, Storage};

pub struct Reconcile<'a> {
    pub host: &'a dyn Host,
    /// Acts as the controller itself.
    pub client: &'a Client,
    pub storage: Storage<'a>,
    pub cache: &'a mut InstanceCache,
    pub seen: Observation<'a>,
    /// What the step `Prepare` leaves for `Start`.
    pub prepared: Option<Candidate>,
}

pub fn now() -> Now {
    Now {
        wall: Timestamp::now(),
        monotonic: Instant::now(),
    }
}

impl Reconcile<'_> {
    /// The instance with what this reconcile has written to it.
    pub fn latest(&self) -> Arc<BundleInstance> {
        (self.cache.written.as_ref().unwrap_or(&self.seen.instance)).clone()
    }

    /// Saves the record if it has changed. An instance that has no revision has nothing to save.
    pub async fn save(&mut self) -> Result<(), Error> {
        if !self.seen.record.revisions.is_empty() {
            (self
                .storage
                .save_record(&self.seen.record, &mut self.cache.saved))
            .await?;
        }
        Ok(())
    }

    pub fn publish(&mut self) {
        (self.seen.events.drain(..)).for_each(|event| self.host.publish(event));
    }

    /// Notes what the apply engine has done to objects, and publishes it.
    pub fn note_objects(&mut self, events: Vec<Event>) {
        let now = now();
        for event in events {
            tracing::debug!(instance = self.storage.instance, ?event);
            self.host.count(&event);
            self.seen.note_object(event, now);
        }
        self.publish();
    }

    /// The plan of a stored revision.
    pub async fn plan(&mut self, number: u32) -> Result<Arc<Plan>, secrets::Error> {
        if let Some(plan) = self.cache.plans.get(&number) {
            return Ok(plan.clone());
        }
        let revision = self.seen.record.revision(Some(number));
        let revision = revision.ok_or_else(|| self.storage.missing_record())?;
        let plan = Arc::new(self.storage.load_revision(revision).await?.plan);
        Ok(self.cache.plans.entry(number).or_insert(plan).clone())
    }

    /// An engine that masks the secret values of this plan and of the present config.
    pub fn masking<'e>(&self, engine: &Engine<'e>, plan: &Arc<Plan>) -> Engine<'e> {
        let config = self.cache.config.as_ref();
        let values = config.map(|(_, config)| config.secret_values.clone());
        engine.masking(Mask::for_plan(plan.clone(), values.unwrap_or_default()))
    }
}
