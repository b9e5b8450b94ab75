//! Limits the requests in flight. Each needs a connection, and more would only queue in the server.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

const SLOTS: usize = 32;
/// A request gives up its slot after this time, so that a webhook that hangs stops no other
/// request.
const SLOT_TIME: Duration = Duration::from_millis(500);

/// The slots for requests, which clones share.
#[derive(Clone)]
pub(crate) struct Slots(Arc<Semaphore>);

impl Default for Slots {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(SLOTS)))
    }
}

impl Slots {
    pub(crate) async fn run<T>(&self, request: impl Future<Output = T>) -> T {
        let (slot, mut request) = (self.0.acquire().await, pin!(request));
        if let Ok(reply) = tokio::time::timeout(SLOT_TIME, &mut request).await {
            return reply;
        }
        drop(slot);
        request.await
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::{join_all, pending};

    use super::*;

    #[tokio::test]
    async fn requests_that_hang_hold_up_another_only_for_the_slot_time() {
        let slots = Slots::default();
        let mut hanging = Vec::from_iter((0..SLOTS).map(|_| slots.run(pending::<()>()).boxed()));
        for request in &mut hanging {
            assert!(tokio::task::unconstrained(request).now_or_never().is_none());
        }
        let mut other = pin!(slots.run(async {}));
        assert!(other.as_mut().now_or_never().is_none());
        tokio::select! {
            _ = join_all(hanging) => panic!("a request that hangs has ended"),
            () = other => {}
        }
    }
}
