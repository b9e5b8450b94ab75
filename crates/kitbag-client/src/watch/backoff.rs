//! How long a watch that has failed pauses before it tries again.

use std::time::{Duration, Instant};

use kube::runtime::utils::Backoff;

/// A backoff that pauses for a quarter of the time for which the watch has been failing.
///
/// kube's own backoff doubles. The 410 that follows a restart of the server costs one more pause,
/// so a watch would be down for several times as long as the server was.
#[derive(Default)]
pub struct WatchBackoff {
    /// When the failures began, and when the last pause ended.
    failing: Option<(Instant, Instant)>,
}

impl WatchBackoff {
    const SHORTEST: Duration = Duration::from_millis(500);
    const LONGEST: Duration = Duration::from_secs(15);
    /// A watch that has lasted this long has recovered.
    const RECOVERED: Duration = Duration::from_secs(10);

    fn after_failure_at(&mut self, now: Instant) -> Duration {
        let ongoing = (self.failing).filter(|(_, resumed)| now < *resumed + Self::RECOVERED);
        let began = ongoing.map_or(now, |(began, _)| began);
        let pause = ((now - began) / 4).clamp(Self::SHORTEST, Self::LONGEST);
        self.failing = Some((began, now + pause));
        pause
    }
}

impl Iterator for WatchBackoff {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(self.after_failure_at(Instant::now()))
    }
}

impl Backoff for WatchBackoff {
    /// This does nothing, because kube calls it for every event, even the start of a failing list.
    fn reset(&mut self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_pauses_by_the_length_of_the_outage_and_forgets_one_that_is_over() {
        let (start, mut pauses) = (Instant::now(), WatchBackoff::default());
        let found = [0, 8, 16, 24, 36, 52, 72, 100].map(|second| {
            let failure = start + Duration::from_secs(second);
            pauses.after_failure_at(failure).as_secs_f32()
        });
        assert_eq!(found, [0.5, 2.0, 4.0, 6.0, 9.0, 13.0, 15.0, 0.5]);
    }
}
