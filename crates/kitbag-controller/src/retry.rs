//! When to try again.

use std::time::{Duration, Instant};

pub const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(15);

/// A quarter of the time that something has been failing. Unlike a count of attempts, that does
/// not shoot up when events cause attempts of their own.
pub fn delay(failing_since: Instant) -> Duration {
    (failing_since.elapsed() / 4).clamp(SHORTEST, LONGEST)
}
