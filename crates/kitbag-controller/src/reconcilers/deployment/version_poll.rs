//! Polls the source of each deployment that has `spec.follow`.
//!
//! Each deployment has its own task, so that a server that hangs delays no reconcile.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::decide::query::{Answer, Query};
use crate::context::Context;
use kitbag_api::Reason;
use kitbag_lifecycle::Blocker;
use kitbag_plan::Hash;

/// A server that hangs occupies one of these slots until the request's deadline.
const CONCURRENT_POLLS: usize = 16;
const SOONEST_RETRY: Duration = Duration::from_secs(1);

pub struct Polls {
    context: Arc<Context>,
    slots: Semaphore,
}

/// Polls one source until it is dropped, and wakes the deployment whenever the answer changes.
pub struct Poller {
    key: Hash,
    answer: Arc<Mutex<Option<Answer>>>,
    _task: JoinSet<()>,
}

impl Polls {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        let slots = Semaphore::new(CONCURRENT_POLLS);
        Arc::new(Self { context, slots })
    }

    /// Starts, replaces or stops the poller to fit the query, and returns its answer if it has one.
    pub fn latest_answer(
        self: &Arc<Self>,
        poller: &mut Option<Poller>,
        deployment: &str,
        query: Option<Query>,
    ) -> Option<Answer> {
        poller.take_if(|poller| query.as_ref().is_none_or(|query| query.key != poller.key));
        let query = query?;
        let poller = poller.get_or_insert_with(|| self.clone().start(deployment.into(), query));
        poller.answer.lock().clone()
    }

    fn start(self: Arc<Self>, deployment: String, query: Query) -> Poller {
        let (key, answer) = (query.key, Arc::<Mutex<Option<Answer>>>::default());
        let (latest, mut task) = (answer.clone(), JoinSet::new());
        task.spawn(async move {
            let subscriptions = &self.context.deployment_subscriptions;
            let mut failing_since = Instant::now();
            loop {
                let answer = Box::pin(self.poll(&query)).await;
                // A failed poll is repeated after half the time for which polls have been failing.
                let pause = if answer.is_ok() {
                    failing_since = Instant::now() + query.interval;
                    query.interval
                } else {
                    let pause = (failing_since.elapsed() / 2).max(SOONEST_RETRY);
                    pause.min(query.interval)
                };
                if latest.lock().replace(answer.clone()) != Some(answer) {
                    subscriptions.queue.push(&deployment);
                }
                tokio::time::sleep(pause).await;
            }
        });
        Poller {
            key,
            answer,
            _task: task,
        }
    }

    async fn poll(&self, query: &Query) -> Answer {
        let _slot = self.slots.acquire().await;
        let sources = &self.context.provisioners.sources;
        let failed = |error| Blocker::failed(Reason::ResolveFailed, error);
        let listed = match query.range {
            Some(_) => sources.versions(&query.source).await.map_err(failed)?,
            None => Vec::new(),
        };
        let version = query.newest(&listed)?;
        let source = query.source_at(version);
        let revision = match (&source.helm, version) {
            // A chart's revision is its version, so the index need not be downloaded again.
            (Some(_), Some(version)) => Some(version.into()),
            _ => sources.resolve(&source).await.map_err(failed)?,
        };
        query.answer(version, revision)
    }
}
