//! Remembers a refused rollout, so that it is not rendered and checked again at every drift event.

use std::time::{Duration, Instant};

use kitbag_api::Reason;
use kitbag_plan::Hash;

use crate::blocker::Blocker;
use crate::timing::retry_delay;

/// The hash of the rollout's inputs, and the time at which the cluster's kinds last changed.
type Key = (Hash, Option<Instant>);

pub struct LastRefusal {
    key: Key,
    pub blocker: Blocker,
    since: Instant,
    /// The rollout is not tried again before this time, unless its key changes.
    pub until: Instant,
}

impl LastRefusal {
    pub fn holds(&self, key: Key, now: Instant) -> bool {
        self.key == key && now < self.until
    }

    /// Notes that an attempt which ran from `began` to `now` was refused.
    pub fn after(
        last: Option<Self>,
        key: Key,
        blocker: Blocker,
        [began, now]: [Instant; 2],
    ) -> Self {
        let last = last.filter(|last| last.key == key);
        let since = last.as_ref().map_or(began, |last| last.since);
        // A busy plugin has not looked at the bundle, so the earlier reason still stands.
        let is_busy = blocker.reason == Reason::ProvisionerBusy;
        // A plugin that runs into its time limit must not keep a core busy.
        let rest = ((now - began) * 2).min(Duration::from_secs(60));
        Self {
            key,
            blocker: last.filter(|_| is_busy).map_or(blocker, |it| it.blocker),
            since,
            until: now + retry_delay(now - since).max(rest),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;

    #[test]
    fn a_refusal_holds_for_twice_its_cost_and_for_the_same_inputs() {
        let (key, time) = ((Hash::of(&1), None), |second| at(second).monotonic);
        let failed = Blocker::failed(Reason::RenderFailed, "timed out");
        let first = LastRefusal::after(None, key, failed.clone(), [time(0), time(10)]);
        assert!(first.holds(key, time(29)) && !first.holds(key, time(30)));
        assert!(!first.holds((Hash::of(&2), None), time(11)));

        let busy = Blocker::waiting(Reason::ProvisionerBusy, "busy");
        let second = LastRefusal::after(Some(first), key, busy, [time(40), time(40)]);
        assert_eq!((second.blocker, second.until), (failed, time(50)));
    }
}
