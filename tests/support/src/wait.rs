//! Waits for a condition, with a deadline.

use std::time::{Duration, Instant};

/// The deadline is long, because only a failing test waits for all of it.
const TIMEOUT: Duration = Duration::from_secs(90);

/// Repeats `attempt` until it succeeds. At the deadline it panics with the last error.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(why) if began.elapsed() > TIMEOUT => panic!("still, after {TIMEOUT:?}: {why}"),
            Err(_) => std::thread::sleep(
                (began.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(400)),
            ),
        }
    }
}

/// Waits until `holds` returns true. `what` describes the condition in the panic's message.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(|| {
        holds()
            .then_some(())
            .ok_or_else(|| format!("not so: {what}"))
    });
}
