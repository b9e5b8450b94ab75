//! Decides when an object is reconciled: watches and subscriptions fill a queue, and workers empty it.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use futures::channel::mpsc;
use futures::{StreamExt, stream};
use kitbag_client::{Client, WatchBackoff};
use kube::runtime::controller::{Action, Config};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::Error::{InitialListFailed, WatchStartFailed};
use kube::runtime::{Controller, WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;

use crate::resource::{self, Kind};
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

/// How a watch has learned of a change to an object.
#[derive(Clone, Copy)]
pub struct Change {
    pub is_deleted: bool,
    /// A list skips the intermediate states of an object.
    pub is_listed: bool,
}

/// Keeps the store of one of kitbag's kinds up to date, and then calls `on_change` for each change.
pub async fn watch<K: Kind>(client: &Client, writer: Writer<K>, on_change: impl FnMut(&K, Change)) {
    watch_with_outages(client, writer, || {}, on_change).await;
}

/// Acts like [`watch`], and calls `on_outage` whenever a list or a watch cannot be started.
pub async fn watch_with_outages<K: Kind>(
    client: &Client,
    mut writer: Writer<K>,
    on_outage: impl Fn(),
    mut on_change: impl FnMut(&K, Change),
) {
    let (store, api) = (writer.as_reader(), Api::<K>::all(client.kube().clone()));
    let events = watcher(api, watcher::Config::default()).backoff(WatchBackoff::default());
    let mut events = pin!(events.modify(|object| object.meta_mut().managed_fields = None));
    while let Some(event) = events.next().await {
        let event = match event {
            Ok(event) => event,
            Err(error) => {
                tracing::warn!(kind = &*K::kind(&()), %error, "watch failed");
                // A watch that is cut off is no outage. Some load balancers do that every minute.
                if matches!(error, InitialListFailed(_) | WatchStartFailed(_)) {
                    on_outage();
                }
                continue;
            }
        };
        let is_listed = matches!(event, watcher::Event::InitDone);
        let before_list = is_listed.then(|| store.state());
        let change = |is_deleted| Change {
            is_deleted,
            is_listed,
        };
        writer.apply_watcher_event(&event);
        match &event {
            watcher::Event::Apply(object) => on_change(object, change(false)),
            watcher::Event::Delete(object) => on_change(object, change(true)),
            watcher::Event::InitDone => {
                for old in before_list.into_iter().flatten() {
                    let new = resource::get(&store, &old.name_any());
                    if new.is_none_or(|new| new.uid() != old.uid()) {
                        on_change(&old, change(true));
                    }
                }
                for object in store.state() {
                    on_change(&object, change(false));
                }
            }
            watcher::Event::Init | watcher::Event::InitApply(_) => {}
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Bundle(String),
    Class(String),
    Instance(String),
    /// A Secret or a ConfigMap.
    Config {
        kind: String,
        namespace: String,
        name: String,
    },
    /// The kinds that the cluster serves.
    Kinds,
}

/// Wakes an instance or a deployment when something that it has read changes.
///
/// An object subscribes before it reads, so it misses no change. A subscription ends with its first
/// notification, so as long as it lasts, what was read is still true.
pub struct Subscriptions {
    pub queue: Queue,
    subscribers: Mutex<HashMap<Topic, HashSet<String>>>,
}

impl Subscriptions {
    pub fn new(queue: Queue) -> Self {
        let subscribers = Mutex::default();
        Self { queue, subscribers }
    }

    /// Returns whether the subscription already existed, in which case the topic has not changed.
    pub fn subscribe(&self, topic: Topic, name: &str) -> bool {
        let mut subscribers = self.subscribers.lock();
        !subscribers.entry(topic).or_default().insert(name.into())
    }

    pub fn notify(&self, topic: &Topic) {
        let names = self.subscribers.lock().remove(topic);
        (names.iter().flatten()).for_each(|name| self.queue.push(name));
    }

    pub fn notify_all(&self, chosen: impl Fn(&Topic) -> bool) {
        for (_, names) in self.subscribers.lock().extract_if(|topic, _| chosen(topic)) {
            names.iter().for_each(|name| self.queue.push(name));
        }
    }

    pub fn unsubscribe(&self, name: &str) {
        let mut subscribers = self.subscribers.lock();
        subscribers.retain(|_, names| !(names.remove(name) && names.is_empty()));
    }
}
