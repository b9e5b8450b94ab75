//! Watches BundleInstances and queues them. `kitbag-instance` does each reconcile.

mod host;
mod pulls;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use k8s_openapi::jiff::Timestamp;
use kitbag_instance::{DeletionSigns, InstanceCache};
use kitbag_lifecycle::{FINALIZER, has_finalizer};
use kube::ResourceExt;
use kube::runtime::controller::Action;
use kube::runtime::reflector::store::Writer;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::host::InstanceHost;
pub use self::pulls::Pulls;
use super::Context;
use super::interests::Topic;
use super::objects::{self, Change, Queue, Woken};
use kitbag_api::BundleInstance;
use kitbag_plan::{Hash, Inventory};

const WORKERS: u16 = 32;

/// An instance that the watch has shown, and that this controller serves.
#[derive(Clone)]
struct Known {
    /// Of all that calls for a reconcile when it changes. The status does not.
    inputs: Option<Hash>,
    is_deleting: bool,
    cache: Arc<tokio::sync::Mutex<InstanceCache>>,
    /// The cache's own, for use while a reconcile holds that.
    deletion: Arc<DeletionSigns>,
    /// Ends the reconcile that is under way when the instance goes to another shard.
    moved: CancellationToken,
}

impl Known {
    fn new() -> Self {
        let cache = InstanceCache::default();
        Self {
            moved: CancellationToken::new(),
            inputs: None,
            is_deleting: false,
            deletion: cache.deletion.clone(),
            cache: Arc::new(cache.into()),
        }
    }
}

pub async fn run(
    context: Arc<Context>,
    writer: Writer<BundleInstance>,
    queue: Queue,
    woken: Woken,
) {
    // Or every instance would first be told that its Bundle is missing.
    if context.bundles.wait_until_ready().await.is_err() {
        return;
    }
    context.provisioners.started().await;
    let known = Mutex::new(HashMap::<String, Known>::new());
    let unreachable = || *context.last_outage.lock() = Some(Timestamp::now());
    let client = &context.cluster.client;
    let following =
        objects::follow_with_outages(client, writer, unreachable, |change, is_listed| {
            let (Change::Applied(instance) | Change::Deleted(instance)) = change;
            let (name, meta) = (instance.name_any(), &instance.metadata);
            context.interests.fire(&Topic::Instance(name.clone()));
            context.deployments.fire(&Topic::Instance(name.clone()));
            let is_served = context.settings.manages(meta);
            if !is_served || matches!(change, Change::Deleted(_)) {
                if let Some(former) = known.lock().remove(&name) {
                    forget(&context, &name);
                    if !is_served {
                        former.moved.cancel();
                    }
                }
                return;
            }
            let has = |finalizer| has_finalizer(instance, finalizer);
            let inputs = (
                meta.generation,
                &meta.labels,
                &meta.annotations,
                &meta.deletion_timestamp,
                has("orphan"),
            );
            let inputs = Some(Hash::of(&inputs));
            let mut known = known.lock();
            let known = known.entry(name.clone()).or_insert_with(Known::new);
            if let Ok(mut cache) = known.cache.try_lock() {
                cache.catch_up(instance);
            }
            let is_deleting = meta.deletion_timestamp.is_some();
            let was_present = known.inputs.is_some() && !known.is_deleting;
            known.is_deleting = is_deleting;
            (known.deletion.orphaning).fetch_or(has("orphan"), Ordering::Relaxed);
            // A list skips the time in which the `orphan` finalizer may have come and gone.
            if is_listed || (is_deleting && was_present) {
                (known.deletion.is_complete).store(!is_listed, Ordering::Relaxed);
            }
            if std::mem::replace(&mut known.inputs, inputs) != inputs
                || !has(FINALIZER)
                || (is_listed && is_deleting)
            {
                queue.push(&name);
            }
        });
    let working = objects::work(context.instances.clone(), woken, WORKERS, |instance| {
        let known = known.lock().get(&instance.name_any()).cloned();
        serve(context.clone(), instance, known)
    });
    tokio::select! {
        () = following => {}
        () = working => {}
    }
}

async fn serve(
    context: Arc<Context>,
    instance: Arc<BundleInstance>,
    known: Option<Known>,
) -> Action {
    let Some(Known { cache, moved, .. }) = known else {
        return Action::await_change();
    };
    let (name, mut cache) = (instance.name_any(), cache.lock().await);
    // The cache may have caught up with a newer one than the queue gave.
    let is_same = |stored: &Arc<BundleInstance>| {
        stored.uid() == instance.uid() && context.settings.manages(&stored.metadata)
    };
    let Some(instance) = objects::get(&context.instances, &name).filter(is_same) else {
        return Action::await_change();
    };
    let instance = cache.newest(instance);
    let host = InstanceHost::new(&context, &instance);
    let reconciling = kitbag_instance::reconcile(&host, instance.clone(), &mut cache);
    let Some(delay) = moved.run_until_cancelled(reconciling).await else {
        forget(&context, &name);
        return Action::await_change();
    };
    if let Some(stored) = objects::get(&context.instances, &name) {
        cache.catch_up(&stored);
    }
    delay.map_or_else(Action::await_change, Action::requeue)
}

fn forget(context: &Context, name: &str) {
    context.interests.forget(name);
    context.cluster.watches.retain(name, &Inventory::default());
}
