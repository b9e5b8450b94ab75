//! One label-filtered watch for each kind in use, and what the watches have seen.
//!
//! A watch starts with its first user and ends with its last. Replies to our own writes enter the
//! cache at once, so that a pass never acts on an object older than one that it wrote.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt};
use kube::api::{Api, ApiResource, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::client::Client;
use crate::transport::WatchPauses;
use kitbag_plan::health;
use kitbag_plan::id::{Address, ObjectId};
use kitbag_plan::inventory::Inventory;
use kitbag_plan::live::{self, Live, Object};
use kitbag_plan::ownership::Scope;

pub const FIRST_LIST: Duration = Duration::from_secs(20);
/// How long the ending of a deleted task is kept for its owner to read.
const ENDING_KEPT: Duration = Duration::from_secs(3600);

pub type Wake = Arc<dyn Fn(&str) + Send + Sync>;

pub struct Watches {
    client: Client,
    scope: Scope,
    wake: Wake,
    running: Mutex<HashMap<ApiResource, (Arc<Watch>, AbortHandle)>>,
}

impl Watches {
    pub fn new(client: Client, scope: Scope, wake: Wake) -> Self {
        Self {
            client,
            scope,
            wake,
            running: Mutex::default(),
        }
    }

    /// The watch of an object's kind, once its first list has come or failed.
    pub async fn of(&self, address: &Address, owner: &str) -> Arc<Watch> {
        let watch = {
            let mut running = self.running.lock();
            let (watch, _) = running
                .entry(address.resource())
                .or_insert_with_key(|kind| self.start(kind));
            watch.cache.lock().users.insert(owner.into());
            watch.clone()
        };
        let mut tried = watch.tried.subscribe();
        if tokio::time::timeout(FIRST_LIST, tried.wait_for(|tried| *tried))
            .await
            .is_err()
        {
            // Until the list comes, objects are read one by one.
            watch.tried.send_replace(true);
        }
        watch
    }

    /// What a running watch knows of an object.
    pub fn peek(&self, address: &Address) -> Option<Arc<Live>> {
        self.running
            .lock()
            .get(&address.resource())?
            .0
            .get(&address.id)
    }

    /// Ends an owner's use of the kinds that its inventory lacks.
    pub fn retain(&self, owner: &str, inventory: &Inventory) {
        let used: HashSet<_> = inventory
            .entries()
            .map(|entry| entry.address.resource())
            .collect();
        self.running.lock().retain(|kind, (watch, task)| {
            let users = &mut watch.cache.lock().users;
            if !used.contains(kind) && users.remove(owner) && users.is_empty() {
                task.abort();
            }
            !users.is_empty()
        });
    }

    fn start(&self, kind: &ApiResource) -> (Arc<Watch>, AbortHandle) {
        let watch = Arc::new(Watch {
            kind: kind.clone(),
            wake: self.wake.clone(),
            tried: watch::Sender::new(false),
            cache: Mutex::default(),
        });
        let client = self.client.kube().clone();
        // Real CRDs reach a megabyte each.
        let page = if kind.kind == "CustomResourceDefinition" {
            10
        } else {
            500
        };
        let config = watcher::Config::default()
            .labels(&self.scope.selector(&kind.group))
            .page_size(page);
        let task = if health::needs_status(&kind.group, &kind.kind) {
            let events = watcher(Api::<Object>::all_with(client, kind), config);
            tokio::spawn(
                watch
                    .clone()
                    .follow(events.backoff(WatchPauses::default()), |object| object),
            )
        } else {
            let events = watcher(
                Api::<PartialObjectMeta<Object>>::all_with(client, kind),
                config,
            );
            tokio::spawn(
                watch
                    .clone()
                    .follow(events.backoff(WatchPauses::default()), |head| {
                        head.metadata.into()
                    }),
            )
        };
        (watch, task.abort_handle())
    }
}

pub struct Watch {
    kind: ApiResource,
    wake: Wake,
    tried: watch::Sender<bool>,
    cache: Mutex<Cache>,
}

type Objects = HashMap<ObjectId, (u64, Arc<Live>)>;

#[derive(Default)]
struct Cache {
    users: HashSet<String>,
    listed: bool,
    /// The newest resource version that the watch has brought.
    reached: u64,
    objects: Objects,
    endings: HashMap<ObjectId, (Instant, Arc<Live>)>,
}

/// Zero for a server whose versions are not numbers; its events are then taken as they come.
fn version(object: &Object) -> u64 {
    live::version(object.metadata.resource_version.as_deref()).unwrap_or(0)
}

impl Watch {
    /// `None` also for an object that has lost its label, so it is no proof of absence.
    pub fn get(&self, id: &ObjectId) -> Option<Arc<Live>> {
        self.cache
            .lock()
            .objects
            .get(id)
            .map(|(_, live)| live.clone())
    }

    /// The last state of a task that has been deleted.
    pub fn ending(&self, id: &ObjectId) -> Option<Arc<Live>> {
        self.cache
            .lock()
            .endings
            .get(id)
            .map(|(_, live)| live.clone())
    }

    /// Takes in the reply to a write.
    pub fn wrote(&self, id: &ObjectId, object: &Object) -> Arc<Live> {
        let (version, live) = (version(object), Arc::new(Live::of(id, object)));
        let mut cache = self.cache.lock();
        // If the watch is further on, it has seen this write, and perhaps a deletion after it.
        if cache.listed && version > cache.reached {
            let replaced = cache.objects.insert(id.clone(), (version, live.clone()));
            // The event for this write will look like no change, so tell a former owner now.
            if let Some((_, former)) = replaced.filter(|(_, former)| former.holder != live.holder) {
                self.wake_holder(&former);
            }
        }
        live
    }

    async fn follow<T>(
        self: Arc<Self>,
        events: impl Stream<Item = watcher::Result<watcher::Event<T>>>,
        convert: fn(T) -> Object,
    ) {
        let mut events = pin!(events);
        let mut listing = Objects::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => listing.clear(),
                Ok(watcher::Event::InitApply(object)) => {
                    let (id, version, live) = self.read(&convert(object));
                    listing.insert(id, (version, live));
                }
                Ok(watcher::Event::InitDone) => self.replace(std::mem::take(&mut listing)),
                Ok(watcher::Event::Apply(object)) => self.update(&convert(object), true),
                Ok(watcher::Event::Delete(object)) => self.update(&convert(object), false),
                Err(error) => {
                    tracing::warn!(kind = self.kind.kind, %error, "watch failed");
                    self.tried.send_replace(true);
                }
            }
        }
    }

    fn read(&self, object: &Object) -> (ObjectId, u64, Arc<Live>) {
        let id = ObjectId {
            group: self.kind.group.clone(),
            kind: self.kind.kind.clone(),
            namespace: object.metadata.namespace.clone().unwrap_or_default(),
            name: object.metadata.name.clone().unwrap_or_default(),
        };
        let live = Arc::new(Live::of(&id, object));
        (id, version(object), live)
    }

    fn replace(&self, mut objects: Objects) {
        let mut cache = self.cache.lock();
        let newest = objects.values().map(|(version, _)| *version).max();
        let reached = std::mem::replace(&mut cache.reached, newest.unwrap_or(0));
        // The list may be older than a write of ours, and show the health of what that replaced.
        for (id, written) in cache.objects.drain().filter(|(_, (at, _))| *at > reached) {
            if let Some(listed) = objects.get_mut(&id).filter(|listed| listed.0 < written.0) {
                *listed = written;
            }
        }
        cache.objects = objects;
        cache.listed = true;
        // The users of a first list are waiting for it. Others may have missed anything.
        if self.tried.send_replace(true) {
            cache.users.iter().for_each(|user| (self.wake)(user));
        }
    }

    fn update(&self, object: &Object, exists: bool) {
        let (id, version, live) = self.read(object);
        let mut cache = self.cache.lock();
        cache.reached = version;
        if cache
            .objects
            .get(&id)
            .is_some_and(|(known, _)| *known > version)
        {
            return;
        }
        let former = if exists {
            cache.objects.insert(id, (version, live.clone()))
        } else {
            if id.is_task() {
                cache
                    .endings
                    .retain(|_, (ended, _)| ended.elapsed() < ENDING_KEPT);
                cache
                    .endings
                    .insert(id.clone(), (Instant::now(), live.clone()));
            }
            cache.objects.remove(&id)
        };
        let former = former.map(|(_, former)| former);
        if !exists || former.as_ref() != Some(&live) {
            former
                .iter()
                .chain([&live])
                .for_each(|live| self.wake_holder(live));
        }
    }

    fn wake_holder(&self, live: &Live) {
        if let Some(owner) = live.holder.inventory() {
            (self.wake)(owner);
        }
    }
}
