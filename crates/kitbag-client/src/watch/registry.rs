//! Runs one label-filtered watch for each kind in use, from its first user until its last.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kitbag_plan::{Address, Inventory, Live, Object, Scope, needs_status};
use kube::api::{Api, ApiResource, PartialObjectMeta};
use kube::runtime::watcher;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::cache::{Wake, Watch};
use crate::request::Client;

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

    /// The watch of an object's kind, once its first list has come, failed or timed out.
    pub async fn of(&self, address: &Address, owner: &str) -> Arc<Watch> {
        let watch = {
            let mut running = self.running.lock();
            let entry = running.entry(address.resource());
            let (watch, _) = entry.or_insert_with_key(|kind| self.start(kind));
            watch.cache.lock().users.insert(owner.into());
            watch.clone()
        };
        watch.first_list.wait().await;
        watch
    }

    /// What a running watch knows of an object. This starts no watch.
    pub fn peek(&self, address: &Address) -> Option<Arc<Live>> {
        let running = self.running.lock();
        running.get(&address.resource())?.0.get(&address.id)
    }

    /// Ends an owner's use of the kinds that its inventory lacks.
    pub fn retain(&self, owner: &str, inventory: &Inventory) {
        let kinds = inventory.entries().map(|entry| entry.address.resource());
        let used: HashSet<_> = kinds.collect();
        self.running.lock().retain(|kind, (watch, task)| {
            let users = &mut watch.cache.lock().users;
            if !used.contains(kind) && users.remove(owner) && users.is_empty() {
                task.abort();
            }
            !users.is_empty()
        });
    }

    fn start(&self, kind: &ApiResource) -> (Arc<Watch>, AbortHandle) {
        let watch = Arc::new(Watch::new(kind.clone(), self.wake.clone()));
        let client = self.client.kube().clone();
        // CRDs are listed in small pages because one can reach a megabyte.
        let is_crd = kind.kind == "CustomResourceDefinition";
        let config = watcher::Config::default()
            .labels(&self.scope.selector(&kind.group))
            .page_size(if is_crd { 10 } else { 500 });
        let task = if needs_status(&kind.group, &kind.kind) {
            let events = watcher(Api::<Object>::all_with(client, kind), config);
            tokio::spawn(watch.clone().run(events, |object| object))
        } else {
            let api = Api::<PartialObjectMeta<Object>>::all_with(client, kind);
            let events = watcher(api, config);
            tokio::spawn(watch.clone().run(events, |it| it.metadata.into()))
        };
        (watch, task.abort_handle())
    }
}
