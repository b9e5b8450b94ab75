//! Counts the bytes of the layers that are on their way, for a process that shows them.

use std::sync::OnceLock;

use parking_lot::Mutex;

/// Of all transfers that overlap. Both are zero once the last has ended.
#[derive(Clone, Copy)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

const IDLE: Progress = Progress { done: 0, total: 0 };

static OBSERVER: OnceLock<fn(Progress)> = OnceLock::new();
static STATE: Mutex<(usize, Progress)> = Mutex::new((0, IDLE));

/// Has `observer` told of every step, from now on. Only the first call counts.
pub fn observe(observer: fn(Progress)) {
    OBSERVER.get_or_init(|| observer);
}

fn update(change: impl FnOnce(&mut usize, &mut Progress)) {
    if let Some(observer) = OBSERVER.get() {
        let (running, progress) = &mut *STATE.lock();
        change(running, progress);
        observer(*progress);
    }
}

/// One transfer, which ends when this is dropped.
pub(super) struct Meter(());

impl Meter {
    pub fn start(size: u64) -> Self {
        update(|running, progress| {
            *running += 1;
            progress.total = progress.total.saturating_add(size);
        });
        Self(())
    }

    pub fn advance(&self, bytes: usize) {
        update(|_, progress| progress.done = (progress.done + bytes as u64).min(progress.total));
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        update(|running, progress| {
            *running = running.saturating_sub(1);
            if *running == 0 {
                *progress = IDLE;
            }
        });
    }
}
