//! Holds back a client's writes once its permission to write, such as a Lease, has expired.
//!
//! The clock is read before each write. A process that was paused for too long therefore writes
//! nothing when it resumes, whichever of its tasks runs first.

use std::sync::Arc;

use tokio::sync::{RwLock, RwLockReadGuard, watch};
use tokio::time::Instant;

/// The permission to write, which clones share. It never expires until it is given an end.
#[derive(Clone, Default)]
pub struct WritePermit {
    expiry: watch::Sender<Option<Instant>>,
    /// Each write in flight holds this lock for reading.
    in_flight: Arc<RwLock<()>>,
}

impl WritePermit {
    pub fn open_until(&self, end: Instant) {
        self.expiry.send_replace(Some(end));
    }

    /// Lets no more writes begin, and waits for the replies to those that have.
    pub async fn drain(&self) {
        self.open_until(Instant::now());
        drop(self.in_flight.write().await);
    }

    /// Waits until the permit is valid. The write must hold the guard until it ends.
    pub(crate) async fn acquire(&self) -> RwLockReadGuard<'_, ()> {
        let mut expiry = self.expiry.subscribe();
        loop {
            let guard = self.in_flight.read().await;
            let end = *expiry.borrow_and_update();
            if end.is_none_or(|end| Instant::now() < end) {
                return guard;
            }
            drop(guard);
            // This cannot fail, because `self` holds the sender.
            expiry.changed().await.ok();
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
        let permit = WritePermit::default();
        permit.open_until(Instant::now());
        let mut write = pin!(permit.acquire());
        assert!(write.as_mut().now_or_never().is_none());
        permit.open_until(Instant::now() + Duration::from_secs(3600));
        assert!(write.now_or_never().is_some());
    }

    #[tokio::test]
    async fn draining_waits_for_begun_writes_and_admits_no_other() {
        let permit = WritePermit::default();
        let begun = permit.acquire().await;
        let mut drain = pin!(permit.drain());
        assert!(drain.as_mut().now_or_never().is_none());
        let mut late = pin!(permit.acquire());
        assert!(late.as_mut().now_or_never().is_none());
        drop(begun);
        assert!(drain.now_or_never().is_some());
        assert!(late.now_or_never().is_none());
    }
}
