//! When to try again.

use std::time::{Duration, Instant};

pub use kitbag_lifecycle::SHORTEST_RETRY as SHORTEST;

pub fn delay(failing_since: Instant) -> Duration {
    kitbag_lifecycle::retry_delay(failing_since.elapsed())
}
