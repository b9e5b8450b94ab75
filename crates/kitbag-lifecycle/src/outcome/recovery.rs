//! Notes outages and errors, and decides when the next reconcile is due.

use std::time::Duration;

use jiff::Timestamp;
use kitbag_api::{BundleInstance, ConditionKind, Reason};

use crate::observation::Observation;
use crate::timing::{BRIEF_FAILURE, Now, retry_delay};

/// The longest sleep towards an expiry. Timers stand still while a machine is suspended.
const EXPIRY_RECHECK: Duration = Duration::from_secs(3600);
/// How often a suspended instance is polled while its objects have another shard's label.
const SUSPENDED_RECHECK: Duration = Duration::from_secs(60);

impl Observation<'_> {
    /// Notes that work goes on after a start of the controller or an error.
    pub fn note_resumption(&mut self, latest: &BundleInstance, now: Now) {
        if (self.history.failing_since).is_none_or(|since| now.monotonic - since > BRIEF_FAILURE) {
            self.restart_timeout(latest, now.wall);
        }
    }

    /// Has the timeout count from a later time, unless the present spec has failed already.
    pub fn restart_timeout(&mut self, latest: &BundleInstance, from: Timestamp) {
        let has_failed = (latest.status.as_ref())
            .and_then(|status| ConditionKind::Degraded.holding(&status.conditions))
            .filter(|degraded| degraded.observed_generation == latest.metadata.generation)
            .is_some_and(|degraded| !Reason::StorageFailed.is_of(degraded));
        if !has_failed {
            self.history.resumed = self.history.resumed.max(Some(from));
        }
    }

    /// Notes that the reconcile has ended in an error. Returns whether errors have lasted for the
    /// instance's timeout.
    pub fn note_error(&mut self, now: Now) -> bool {
        self.retry = true;
        let since = *self.history.failing_since.get_or_insert(now.monotonic);
        now.monotonic - since >= self.instance.spec.timeout()
    }

    /// Notes that the reconcile has run all its steps.
    pub fn note_success(&mut self, now: Now) {
        self.history.failing_since = None;
        let expires = self.record.active_revision().and_then(|it| it.expires);
        let left = expires.and_then(|at| Duration::try_from(at.duration_since(now.wall)).ok());
        let expiry = left.filter(|_| self.may_roll_out() && !self.is_deleting());
        let pause = self.pause.filter(|_| !self.is_deleting());
        if let Some(delay) = pause.or(expiry) {
            self.wake_after(delay.min(EXPIRY_RECHECK));
        }
        // Until the objects have this shard's label, its watches do not report on them.
        match (self.record.moving, self.instance.spec.suspend) {
            (true, true) => self.wake_after(SUSPENDED_RECHECK),
            (moving, _) => self.retry |= moving,
        }
    }

    /// Ends the reconcile. Returns the delay until the next one, unless only a watch is to cause it.
    pub fn requeue(&mut self, now: Now) -> Option<Duration> {
        let since = self.history.retrying_since.unwrap_or(now.monotonic);
        self.history.retrying_since = self.retry.then_some(since);
        let retry = self.history.retrying_for(now).map(retry_delay);
        retry.into_iter().chain(self.wake_after).min()
    }
}
