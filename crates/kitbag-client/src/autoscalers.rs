//! Which workloads a HorizontalPodAutoscaler scales.
//!
//! An autoscaler that is deleted leaves its entry in `managedFields`, so the workload alone cannot
//! show that `replicas` is ours again. The watch starts when a workload is first found scaled by another.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Once};

use futures::StreamExt;
use kube::api::{Api, ApiResource, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::client::Client;
use crate::transport::WatchPauses;
use crate::watch::{FIRST_LIST, Wake};
use kitbag_plan::id::ObjectId;
use kitbag_plan::live::Object;

pub struct Autoscalers {
    client: Client,
    start: Once,
    shared: Arc<Shared>,
}

/// By namespace and then by the autoscaler's name, the kind and the name of its target.
type Targets = HashMap<String, HashMap<String, [String; 2]>>;

struct Shared {
    wake: Wake,
    /// Whether the first list has come or failed.
    tried: watch::Sender<bool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` until the first list has come.
    targets: Option<Targets>,
    /// By namespace, the owners to wake at its next change.
    askers: HashMap<String, HashSet<String>>,
}

impl Autoscalers {
    pub fn new(client: Client, wake: Wake) -> Self {
        let shared = Shared {
            wake,
            tried: watch::Sender::new(false),
            state: Mutex::default(),
        };
        Self {
            client,
            start: Once::new(),
            shared: Arc::new(shared),
        }
    }

    /// Whether an autoscaler has this target, if that is known. `owner` is woken when it may change.
    pub async fn scales(&self, id: &ObjectId, owner: &str) -> Option<bool> {
        let shared = &self.shared;
        (self.start).call_once(|| drop(tokio::spawn(shared.clone().follow(self.client.clone()))));
        let mut tried = shared.tried.subscribe();
        if (tokio::time::timeout(FIRST_LIST, tried.wait_for(|tried| *tried)).await).is_err() {
            shared.tried.send_replace(true);
        }
        let mut state = shared.state.lock();
        let askers = state.askers.entry(id.namespace.clone()).or_default();
        askers.insert(owner.into());
        let targets = state.targets.as_ref()?.get(&id.namespace);
        let mut targets = targets.into_iter().flat_map(HashMap::values);
        Some(targets.any(|[kind, name]| (kind, name) == (&id.kind, &id.name)))
    }
}

impl Shared {
    async fn follow(self: Arc<Self>, client: Client) {
        let kind = GroupVersionKind::gvk("autoscaling", "v1", "HorizontalPodAutoscaler");
        let api = Api::<Object>::all_with(client.kube().clone(), &ApiResource::from_gvk(&kind));
        let events = watcher(api, watcher::Config::default()).backoff(WatchPauses::default());
        let (mut events, mut listing) = (pin!(events), Targets::new());
        while let Some(event) = events.next().await {
            let mut state = self.state.lock();
            let (autoscaler, exists) = match event {
                Ok(watcher::Event::Init) => {
                    listing.clear();
                    continue;
                }
                Ok(watcher::Event::InitApply(autoscaler)) => {
                    set_target(&mut listing, &autoscaler, true);
                    continue;
                }
                Ok(watcher::Event::InitDone) => {
                    state.targets = Some(std::mem::take(&mut listing));
                    let askers = state.askers.drain().flat_map(|(_, askers)| askers);
                    askers.for_each(|owner| (self.wake)(&owner));
                    self.tried.send_replace(true);
                    continue;
                }
                Ok(watcher::Event::Apply(autoscaler)) => (autoscaler, true),
                Ok(watcher::Event::Delete(autoscaler)) => (autoscaler, false),
                Err(error) => {
                    tracing::warn!(kind = kind.kind, %error, "watch failed");
                    self.tried.send_replace(true);
                    continue;
                }
            };
            if set_target(state.targets.get_or_insert_default(), &autoscaler, exists) {
                let namespace = autoscaler.metadata.namespace.unwrap_or_default();
                let askers = state.askers.remove(&namespace).unwrap_or_default();
                askers.iter().for_each(|owner| (self.wake)(owner));
            }
        }
    }
}

/// Returns whether that is a change.
fn set_target(targets: &mut Targets, autoscaler: &Object, exists: bool) -> bool {
    let (meta, spec) = (&autoscaler.metadata, autoscaler.spec());
    let [namespace, name] = [&meta.namespace, &meta.name].map(|it| it.clone().unwrap_or_default());
    let targets = targets.entry(namespace).or_default();
    if !exists {
        return targets.remove(&name).is_some();
    }
    let text = |field| {
        spec["scaleTargetRef"][field]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    let target = ["kind", "name"].map(text);
    targets.insert(name, target.clone()) != Some(target)
}
