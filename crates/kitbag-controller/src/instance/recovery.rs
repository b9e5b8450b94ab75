//! What follows a reconcile that ended in an error, a time with no controller, or a lost record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::problem::Problem;
use super::reconcile::{Error, RENDER_REQUESTED_AT, Reconcile};
use super::record::Record;
use super::status;
use super::storage::{self, Saved};
use crate::events::Level;
use crate::objects;
use kitbag_api::{BundleInstance, ConditionKind, DeletionPolicy, Reason};

/// Requests that have been failing for less than this are no news.
pub const BLIP: Duration = Duration::from_secs(15);

/// What is remembered of an instance's interruptions.
#[derive(Default)]
pub struct Interruptions {
    /// Since when each reconcile has ended in an error.
    pub failing_since: Option<Instant>,
    /// When the work was last taken up, after a start of the controller or an outage.
    resumed: Option<Timestamp>,
}

impl Interruptions {
    /// From when a timeout counts. The time in which nothing could be done is not the rollout's
    /// fault, and must not have it rolled back.
    pub fn counted_from(&self, started: Timestamp) -> Timestamp {
        self.resumed.map_or(started, |resumed| resumed.max(started))
    }
}

impl Reconcile<'_> {
    /// Prepares a reconcile that has no record in memory. Returns whether the instance still exists.
    pub(super) async fn resume(&mut self) -> Result<bool, Error> {
        let failing_since = self.memory.interruptions.failing_since;
        // A write whose reply was lost may have taken effect, and the watch may not show it yet.
        if failing_since.is_some() {
            let client = &self.context.cluster.client;
            let reply = client.get(&objects::path(&*self.instance)).await?;
            let found = reply
                .map(|reply| reply.parse::<BundleInstance>())
                .transpose()?;
            let Some(mut found) = found.filter(|found| found.uid() == self.instance.uid()) else {
                self.memory.uninstalled = true;
                return Ok(false);
            };
            if !self.context.settings.serves(&found.metadata) {
                return Err(Error::Outdated);
            }
            found.metadata.managed_fields = None;
            self.memory.written = Some(Arc::new(found));
        }
        if failing_since.is_none_or(|since| since.elapsed() > BLIP) {
            self.restart_timeout(Timestamp::now());
        }
        Ok(true)
    }

    /// A rollout that only waits makes no request, so it learns of an outage from the watch.
    pub(super) fn allow_for_outage(&mut self) {
        let last_outage = *self.context.last_outage.lock();
        if let Some(time) = last_outage {
            self.restart_timeout(time);
        }
    }

    /// Unless the present spec has failed already.
    fn restart_timeout(&mut self, from: Timestamp) {
        let latest = self.latest();
        let has_failed = (latest.status.as_ref())
            .and_then(|status| ConditionKind::Degraded.holding(&status.conditions))
            .filter(|degraded| degraded.observed_generation == latest.metadata.generation)
            .is_some_and(|degraded| !Reason::StorageFailed.is_of(degraded));
        if !has_failed {
            let resumed = &mut self.memory.interruptions.resumed;
            *resumed = Some(from).max(*resumed);
        }
    }

    /// Puts an error in the status, unless it may yet pass.
    pub(super) async fn report_error(&mut self, error: &Error) {
        let since = *(self.memory.interruptions.failing_since).get_or_insert_with(Instant::now);
        let (passing, reason) = match error {
            Error::Storage(error) => (error.is_transient(), Reason::StorageFailed),
            Error::Lost(_) => (false, Reason::StorageFailed),
            Error::Request(_) if self.is_deleting() => (true, Reason::DeletionFailed),
            Error::Request(_) => (true, Reason::StorageFailed),
            Error::Outdated => return tracing::info!(instance = self.name, %error, "holding off"),
        };
        if passing && since.elapsed() < self.instance.spec.timeout() {
            return tracing::info!(instance = self.name, %error, "will try again");
        }
        let problem = Problem::failure(reason, error);
        let status = status::stalled(&self.latest(), &self.source, &problem);
        if let Err(unwritten) = self.write_status(status).await {
            tracing::warn!(instance = self.name, %error, %unwritten, "could not write the status");
        }
    }

    /// Makes a record from the status and the objects' marks, once a person has asked for a render
    /// or a deletion. Going on unasked would replace the passwords that the bundle generated.
    pub(super) async fn replace_record(
        &self,
        loss: storage::Error,
    ) -> Result<(Record, Saved), Error> {
        let status = self.instance.status.clone().unwrap_or_default();
        let requested = self.instance.annotations().get(RENDER_REQUESTED_AT);
        let is_requested =
            requested.is_some() && requested != status.observed_render_request.as_ref();
        if !self.is_deleting() && !is_requested {
            return Err(Error::Lost(loss));
        }
        // The uninstall has the garbage collector cut the objects loose, which misses none.
        if self.is_deleting() && self.instance.spec.deletion_policy == DeletionPolicy::Orphan {
            return Ok(Default::default());
        }
        let inventory = self.context.cluster.rebuild_inventory(&self.name).await?;
        let found = inventory.entries().count();
        // So it is after a crash between an uninstall's last two writes.
        if self.is_deleting() && found == 0 {
            return Ok(Default::default());
        }
        let record = Record {
            inventory,
            ..Record::recalled(&status)
        };
        let saved = self.storage().overwrite_record(&record).await?;
        let message = format!("{loss}; {found} objects were found by their marks");
        self.event(Level::Warning, "RecordReplaced", &message);
        Ok((record, saved))
    }
}
