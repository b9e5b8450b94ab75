//! Lets the users of a new watch wait for its first list.

use std::time::Duration;

use tokio::sync::watch;

const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct FirstList(watch::Sender<bool>);

impl FirstList {
    /// Waits until the list has come or failed. After one timeout, nobody waits again.
    pub(super) async fn wait(&self) {
        let mut receiver = self.0.subscribe();
        let waiting = tokio::time::timeout(TIMEOUT, receiver.wait_for(|ended| *ended));
        if waiting.await.is_err() {
            self.end_wait();
        }
    }

    /// Returns whether the wait had ended before.
    pub(super) fn end_wait(&self) -> bool {
        self.0.send_replace(true)
    }
}
