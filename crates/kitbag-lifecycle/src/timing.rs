//! When to retry, when to slow repairs down, and from when a timeout counts.

use std::time::{Duration, Instant};

use jiff::Timestamp;

pub const SHORTEST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// Requests that have been failing for less than this are not reported.
pub(crate) const BRIEF_FAILURE: Duration = Duration::from_secs(15);
/// After a burst of 500 repairs, there is one pass a second.
const REPAIR_COST: Duration = Duration::from_secs(1);
const REPAIR_BURST: Duration = Duration::from_secs(500);

/// One reading of both clocks. Stored times are wall times, and delays use the monotonic clock.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub wall: Timestamp,
    pub monotonic: Instant,
}

/// The delay is a quarter of the time that something has been failing. A count of attempts would
/// grow too fast, because events cause attempts of their own.
pub fn retry_delay(failing_for: Duration) -> Duration {
    (failing_for / 4).clamp(SHORTEST_RETRY, LONGEST_RETRY)
}

/// The times that earlier reconciles of an instance pass on. They are not stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    /// Every reconcile since this time has asked for a retry.
    pub retrying_since: Option<Instant>,
    /// Every reconcile since this time has ended in an error.
    pub failing_since: Option<Instant>,
    /// When the work was last taken up again, after a start of the controller or an outage.
    pub(crate) resumed: Option<Timestamp>,
    /// Each repair moves this time [`REPAIR_COST`] further into the future.
    repairs_paid_until: Option<Instant>,
}

impl History {
    /// How much of a timeout is used up. Time in which nothing could be done does not count,
    /// because an outage must not get a rollout rolled back.
    pub(crate) fn time_spent(&self, started: Timestamp, now: Now) -> Duration {
        let from = self.resumed.map_or(started, |resumed| resumed.max(started));
        Duration::try_from(now.wall.duration_since(from)).unwrap_or_default()
    }

    pub fn retrying_for(&self, now: Now) -> Option<Duration> {
        self.retrying_since.map(|since| now.monotonic - since)
    }

    pub(crate) fn count_repair(&mut self, Now { monotonic: now, .. }: Now) {
        let paid = self.repairs_paid_until.unwrap_or(now).max(now);
        self.repairs_paid_until = Some(paid.min(now + REPAIR_BURST) + REPAIR_COST);
    }

    /// How long to wait before the next pass, if the burst of repairs is used up.
    pub fn repair_pause(&self, now: Now) -> Option<Duration> {
        (self.repairs_paid_until?).checked_duration_since(now.monotonic + REPAIR_BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;

    #[test]
    fn repairs_slow_down_only_after_a_burst() {
        let mut history = History::default();
        (0..499).for_each(|_| history.count_repair(at(0)));
        assert_eq!(history.repair_pause(at(0)), None);
        (0..1000).for_each(|_| history.count_repair(at(0)));
        assert_eq!(history.repair_pause(at(0)), Some(Duration::from_secs(1)));
        assert_eq!(history.repair_pause(at(2)), None);
    }
}
