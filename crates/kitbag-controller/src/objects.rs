//! Watching, queueing and writing objects of our own kinds.

use std::pin::pin;
use std::sync::Arc;

use futures::channel::mpsc;
use futures::{StreamExt, stream};
pub use kitbag_instance::resource::{Kind, newest, path, set_status};
use kube::runtime::controller::{Action, Config};
use kube::runtime::reflector::{ObjectRef, Store, store::Writer};
use kube::runtime::watcher::Error::{InitialListFailed, WatchStartFailed};
use kube::runtime::{Controller, WatchStreamExt, watcher};
use kube::{Api, ResourceExt};

use super::metrics;
use kitbag_client::{Client, WatchPauses};

/// Names of objects to reconcile.
#[derive(Clone)]
pub struct Queue(mpsc::UnboundedSender<String>);

pub type Woken = mpsc::UnboundedReceiver<String>;

impl Queue {
    pub fn new() -> (Self, Woken) {
        let (sender, receiver) = mpsc::unbounded();
        (Self(sender), receiver)
    }

    pub fn push(&self, name: &str) {
        // It closes only as the controller stops.
        self.0.unbounded_send(name.into()).ok();
    }
}

pub enum Change<'a, K> {
    Applied(&'a K),
    Deleted(&'a K),
}

/// Keeps a store up to date, and tells of each change once the store has it.
pub async fn follow<K: Kind>(client: &Client, writer: Writer<K>, mut tell: impl FnMut(Change<K>)) {
    follow_with_outages(client, writer, || {}, |change, _| tell(change)).await;
}

/// As [`follow`]. It also calls `unreachable` whenever the server will not start a list or a watch,
/// and tells whether a change comes from a list, which skips the changes in between.
pub async fn follow_with_outages<K: Kind>(
    client: &Client,
    mut writer: Writer<K>,
    unreachable: impl Fn(),
    mut tell: impl FnMut(Change<K>, bool),
) {
    let store = writer.as_reader();
    let events = watcher(
        Api::<K>::all(client.kube().clone()),
        watcher::Config::default(),
    );
    let mut events = pin!(
        events
            .backoff(WatchPauses::default())
            .modify(|object| object.meta_mut().managed_fields = None)
    );
    while let Some(event) = events.next().await {
        let event = match event {
            Ok(event) => event,
            Err(error) => {
                tracing::warn!(kind = &*K::kind(&()), %error, "watch failed");
                // Not for one that is cut, as some load balancers do every minute.
                if matches!(error, InitialListFailed(_) | WatchStartFailed(_)) {
                    unreachable();
                }
                continue;
            }
        };
        let before = if matches!(event, watcher::Event::InitDone) {
            store.state()
        } else {
            Vec::new()
        };
        writer.apply_watcher_event(&event);
        match &event {
            watcher::Event::Apply(object) => tell(Change::Applied(object), false),
            watcher::Event::Delete(object) => tell(Change::Deleted(object), false),
            watcher::Event::InitDone => {
                let is_gone = |old: &&Arc<K>| {
                    get(&store, &old.name_any()).is_none_or(|new| new.uid() != old.uid())
                };
                before
                    .iter()
                    .filter(is_gone)
                    .for_each(|object| tell(Change::Deleted(object), true));
                store
                    .state()
                    .iter()
                    .for_each(|object| tell(Change::Applied(object), true));
            }
            watcher::Event::Init | watcher::Event::InitApply(_) => {}
        }
    }
}

pub fn get<K: Kind>(store: &Store<K>, name: &str) -> Option<Arc<K>> {
    store.get(&ObjectRef::new(name))
}

/// Reconciles the objects that are woken, each by one worker at a time.
pub async fn work<K: Kind, F>(
    store: Store<K>,
    woken: Woken,
    workers: u16,
    mut reconcile: impl FnMut(Arc<K>) -> F,
) where
    F: Future<Output = Action> + Send + 'static,
{
    let reconcile = |object, _| {
        let reconciling = reconcile(object);
        async {
            Ok::<_, std::convert::Infallible>(metrics::reconcile(&K::kind(&()), reconciling).await)
        }
    };
    Controller::for_stream(stream::pending(), store)
        .with_config(Config::default().concurrency(workers))
        .reconcile_on(woken.map(|name| ObjectRef::new(&name)))
        .run(reconcile, |_, never, _| match *never {}, Arc::new(()))
        // The only error is a wake for an object that has gone.
        .for_each(|_| async {})
        .await;
}
