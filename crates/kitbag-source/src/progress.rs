//! Reports how many bytes have been downloaded or uploaded, for a caller that draws a progress bar.

use std::sync::Arc;

use parking_lot::Mutex;

/// The bytes of all transfers that overlap in time. Both counts return to zero when the last ends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Transferred {
    pub done: u64,
    pub total: u64,
}

/// Where transfers are reported. Clones share their counts, and the default reports to nobody.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Mutex<State>>>);

struct State {
    report: Box<dyn FnMut(Transferred) + Send>,
    running: usize,
    bytes: Transferred,
}

impl Progress {
    /// Calls `report` after every chunk, one call at a time. A bar takes its length from `total`
    /// and its position from `done`, and is cleared when `total` is zero.
    pub fn new(report: impl FnMut(Transferred) + Send + 'static) -> Self {
        Self(Some(Arc::new(Mutex::new(State {
            report: Box::new(report),
            running: 0,
            bytes: Transferred::default(),
        }))))
    }

    pub(crate) fn start(&self, size: u64) -> Transfer<'_> {
        self.update(|running, bytes| {
            *running += 1;
            bytes.total = bytes.total.saturating_add(size);
        });
        Transfer(self)
    }

    fn update(&self, change: impl FnOnce(&mut usize, &mut Transferred)) {
        if let Some(state) = &self.0 {
            let state = &mut *state.lock();
            change(&mut state.running, &mut state.bytes);
            (state.report)(state.bytes);
        }
    }
}

/// One transfer, which ends when this value is dropped.
pub(crate) struct Transfer<'a>(&'a Progress);

impl Transfer<'_> {
    pub fn advance(&self, count: usize) {
        (self.0).update(|_, bytes| bytes.done = bytes.total.min(bytes.done + count as u64));
    }
}

impl Drop for Transfer<'_> {
    fn drop(&mut self) {
        self.0.update(|running, bytes| {
            *running -= 1;
            if *running == 0 {
                *bytes = Transferred::default();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_transfers_add_up_and_end_at_zero() {
        let (sender, reports) = std::sync::mpsc::channel();
        let progress = Progress::new(move |bytes| sender.send((bytes.done, bytes.total)).unwrap());
        let (first, second) = (progress.start(10), progress.start(5));
        first.advance(10);
        drop(first);
        second.advance(99);
        drop(second);
        let expected = [(0, 10), (0, 15), (10, 15), (10, 15), (15, 15), (0, 0)];
        assert_eq!(reports.try_iter().collect::<Vec<_>>(), expected);
    }
}
