//! The BundleInstance reconciler.
//!
//! A reconcile has three parts. `select` starts a rollout if the spec asks for another revision
//! than the one being served; `serve` moves the present rollout on, or repairs drift; `status`
//! says what came of both. A refused spec therefore never stops the repair of what is installed.

mod config;
mod dependencies;
mod encoding;
mod lookup;
mod preview;
mod problem;
mod reconcile;
mod record;
mod render;
mod select;
mod serve;
mod source;
mod status;
mod storage;
mod uninstall;
mod version;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kube::ResourceExt;
use kube::runtime::reflector::store::Writer;
use parking_lot::Mutex;

pub use self::preview::{Forecast, Offer, Preview};
use self::reconcile::{FINALIZER, Memory};
pub use self::record::Record;
pub use self::storage::Storage;
use super::Context;
use super::interests::Topic;
use super::objects::{self, Change, Queue, Woken};
use crate::api::BundleInstance;
use crate::apply::{Hash, Inventory};

const WORKERS: u16 = 32;

/// An instance that the watch has shown.
struct Known {
    uid: Option<String>,
    /// Of all that calls for a reconcile when it changes. The status does not.
    inputs: Option<Hash>,
    memory: Arc<tokio::sync::Mutex<Memory>>,
    /// The memory's own, for use while a reconcile holds that.
    orphaning: Arc<AtomicBool>,
}

impl Known {
    fn new(instance: &BundleInstance) -> Self {
        let memory = Memory::default();
        Self {
            uid: instance.uid(),
            inputs: None,
            orphaning: memory.orphaning.clone(),
            memory: Arc::new(memory.into()),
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
    let following = objects::follow(&context.cluster.client, writer, |change| {
        let (Change::Applied(instance) | Change::Deleted(instance)) = change;
        let (name, meta) = (instance.name_any(), &instance.metadata);
        context.interests.fire(&Topic::Instance(name.clone()));
        if matches!(change, Change::Deleted(_)) {
            known.lock().remove(&name);
            context.interests.forget(&name);
            context.cluster.watches.retain(&name, &Inventory::default());
            return;
        }
        let inputs = (
            meta.generation,
            &meta.labels,
            &meta.annotations,
            &meta.deletion_timestamp,
        );
        let inputs = Some(Hash::of(&inputs));
        let has = |finalizer: &str| instance.finalizers().iter().any(|own| own == finalizer);
        let mut known = known.lock();
        let known = known
            .entry(name.clone())
            .or_insert_with(|| Known::new(instance));
        known.orphaning.fetch_or(has("orphan"), Ordering::Relaxed);
        if std::mem::replace(&mut known.inputs, inputs) != inputs || !has(FINALIZER) {
            queue.push(&name);
        }
    });
    let working = objects::work(context.instances.clone(), woken, WORKERS, |instance| {
        let known = known.lock();
        let known = known
            .get(&instance.name_any())
            .filter(|known| known.uid == instance.uid());
        let (context, memory) = (
            context.clone(),
            known.map(|known| known.memory.clone()).unwrap_or_default(),
        );
        async move { reconcile::reconcile(&context, instance, &mut *memory.lock().await).await }
    });
    tokio::select! {
        () = following => {}
        () = working => {}
    }
}
