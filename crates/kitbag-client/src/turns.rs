//! Bounds the requests in flight. Each needs a connection, and more of them only queue in the server.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

const TURNS: usize = 32;
/// A request that takes longer gives its turn away, so that a webhook that hangs stops no others.
const TURN: Duration = Duration::from_millis(500);

/// Its clones share their turns.
#[derive(Clone)]
pub struct Turns(Arc<Semaphore>);

impl Default for Turns {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(TURNS)))
    }
}

impl Turns {
    pub async fn take<T>(&self, request: impl Future<Output = T>) -> T {
        let (turn, mut request) = (self.0.acquire().await, pin!(request));
        if let Ok(reply) = tokio::time::timeout(TURN, &mut request).await {
            return reply;
        }
        drop(turn);
        request.await
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::{join_all, pending};

    use super::*;

    #[tokio::test]
    async fn requests_that_hang_hold_up_another_only_for_their_turn() {
        let turns = Turns::default();
        let mut hanging = Vec::from_iter((0..TURNS).map(|_| turns.take(pending::<()>()).boxed()));
        for request in &mut hanging {
            assert!(tokio::task::unconstrained(request).now_or_never().is_none());
        }
        let mut other = pin!(turns.take(async {}));
        assert!(other.as_mut().now_or_never().is_none());
        tokio::select! {
            _ = join_all(hanging) => panic!("a request that hangs has ended"),
            () = other => {}
        }
    }
}
