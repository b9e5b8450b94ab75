//! The queue of objects to reconcile, and the workers that empty it.

use std::convert::Infallible;
use std::sync::Arc;

use futures::channel::mpsc;
use futures::{StreamExt, stream};
use kube::runtime::Controller;
use kube::runtime::controller::{Action, Config};
use kube::runtime::reflector::{ObjectRef, Store};

use crate::resource::Kind;
use crate::telemetry::Metrics;

/// Takes the names of objects that need a reconcile.
#[derive(Clone)]
pub struct Queue(mpsc::UnboundedSender<String>);

pub type Wakeups = mpsc::UnboundedReceiver<String>;

impl Queue {
    pub fn new() -> (Self, Wakeups) {
        let (sender, receiver) = mpsc::unbounded();
        (Self(sender), receiver)
    }

    pub fn push(&self, name: &str) {
        // The channel closes only when the controller stops.
        self.0.unbounded_send(name.into()).ok();
    }
}

/// Reconciles the queued objects. No object is given to two workers at once.
pub async fn work<K: Kind, F>(
    store: Store<K>,
    wakeups: Wakeups,
    workers: u16,
    metrics: &Arc<Metrics>,
    mut reconcile: impl FnMut(Arc<K>) -> F,
) where
    F: Future<Output = Action> + Send + 'static,
{
    let reconcile = |object, metrics: Arc<Metrics>| {
        let reconciling = reconcile(object);
        async move { Ok::<_, Infallible>(metrics.time_reconcile(&K::kind(&()), reconciling).await) }
    };
    Controller::for_stream(stream::pending(), store)
        .with_config(Config::default().concurrency(workers))
        .reconcile_on(wakeups.map(|name| ObjectRef::new(&name)))
        .run(reconcile, |_, never, _| match *never {}, metrics.clone())
        // The only possible error is a wakeup for an object that no longer exists.
        .for_each(|_| async {})
        .await;
}
