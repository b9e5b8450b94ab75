//! What the end-to-end tests, the corpus checks and the benchmarks drive kitbag with.

pub mod api;
pub mod instance;
pub mod invariants;
pub mod kubelet;
pub mod objects;
pub mod test;
pub mod tls;
pub mod world;

use std::time::{Duration, Instant};

/// Generous, since a failure is the only thing that waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `attempt` succeeds. Its last error is the reason for the panic.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(why) if began.elapsed() > PATIENCE => panic!("still, after {PATIENCE:?}: {why}"),
            Err(_) => std::thread::sleep(
                (began.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(400)),
            ),
        }
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(|| {
        holds()
            .then_some(())
            .ok_or_else(|| format!("not so: {what}"))
    });
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// The blocks of shell commands under a heading of a page of the manual.
#[track_caller]
pub fn commands_under<'a>(page: &'a str, heading: &str) -> Vec<&'a str> {
    let mut sections = page.split("\n## ");
    let section = sections.find(|text| text.lines().next() == Some(heading));
    let blocks = section.expect(heading).split("```sh\n").skip(1);
    (blocks.map(|block| block.split_once("```").unwrap().0)).collect()
}
