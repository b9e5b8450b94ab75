//! Holds back a client's writes once its right to write has run out.
//!
//! The clock is read before each write, so a process that was paused for too long writes nothing
//! on waking, whichever of its tasks runs first.

use std::sync::Arc;

use tokio::sync::{RwLock, RwLockReadGuard, watch};
use tokio::time::Instant;

/// Open without end until it is given one. Its clones are the same gate.
#[derive(Clone, Default)]
pub struct WritePermit {
    closes: watch::Sender<Option<Instant>>,
    /// Each write that is under way holds it for reading.
    passing: Arc<RwLock<()>>,
}

impl WritePermit {
    pub fn open_until(&self, end: Instant) {
        self.closes.send_replace(Some(end));
    }

    /// Lets no more writes begin, and waits for the replies to those that have.
    pub async fn drain(&self) {
        self.open_until(Instant::now());
        drop(self.passing.write().await);
    }

    /// Waits for as long as the gate is closed. The write must hold the guard until it ends.
    pub async fn pass(&self) -> RwLockReadGuard<'_, ()> {
        let mut closes = self.closes.subscribe();
        loop {
            let guard = self.passing.read().await;
            let end = *closes.borrow_and_update();
            if end.is_none_or(|end| Instant::now() < end) {
                return guard;
            }
            drop(guard);
            // It cannot fail, since we hold the sender.
            closes.changed().await.ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_write_waits_while_the_time_has_run_out() {
        let gate = WritePermit::default();
        gate.open_until(Instant::now());
        let mut write = pin!(gate.pass());
        assert!(write.as_mut().now_or_never().is_none());
        gate.open_until(Instant::now() + Duration::from_secs(3600));
        assert!(write.now_or_never().is_some());
    }

    #[tokio::test]
    async fn draining_waits_for_begun_writes_and_admits_no_other() {
        let gate = WritePermit::default();
        let begun = gate.pass().await;
        let mut drain = pin!(gate.drain());
        assert!(drain.as_mut().now_or_never().is_none());
        let mut late = pin!(gate.pass());
        assert!(late.as_mut().now_or_never().is_none());
        drop(begun);
        assert!(drain.now_or_never().is_some());
        assert!(late.now_or_never().is_none());
    }
}
