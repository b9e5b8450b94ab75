//! The BundleDeployment reconciler.
//!
//! It writes only Bundles, one BundleInstance, an orphan marker and its own object. The instance
//! makes every change to the workloads, except for the takeover in `compat::rukpak`.
//!
//! `observe` reads the cluster into an `Observation`, `decide` turns that into steps without any
//! I/O, and `act` makes the requests of a step. Start at `reconcile`, which runs them in order.

mod act;
mod decide;
mod error;
mod observe;
mod reconcile;
mod version_poll;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kube::ResourceExt;
use kube::runtime::reflector::store::Writer;
use parking_lot::Mutex;

use self::reconcile::{DeploymentCache, Reconciler};
use crate::compat::rukpak;
use crate::context::Context;
use crate::queue::{self, Change, Queue, Wakeups};
use kitbag_api::BundleDeployment;

/// Few workers suffice, because a reconcile waits only for the API server.
const WORKERS: u16 = 16;

/// The state of one deployment that the watch has shown.
#[derive(Clone, Default)]
struct Tracked {
    cache: Arc<tokio::sync::Mutex<DeploymentCache>>,
    /// The watch sets this, because it sees the `orphan` finalizer however briefly that is present.
    saw_orphan_finalizer: Arc<AtomicBool>,
}

pub async fn run(
    context: Arc<Context>,
    writer: Writer<BundleDeployment>,
    queue: Queue,
    wakeups: Wakeups,
) {
    let client = &context.cluster.client;
    let advice = "BundleDeployments are not reconciled until the cluster has kitbag's CRD for them";
    rukpak::wait_for_own_crd(client, || tracing::warn!("{advice}")).await;
    // Until these lists arrive, every Bundle and instance would seem to be missing.
    if context.bundles.wait_until_ready().await.is_err()
        || context.instances.wait_until_ready().await.is_err()
    {
        return;
    }
    let store = writer.as_reader();
    let reconciler = Arc::new(Reconciler::new(context.clone(), queue.clone()));
    let by_uid = Mutex::new(HashMap::<Option<String>, Tracked>::new());
    let watching = queue::watch(client, writer, |change| match change {
        Change::Deleted(deployment) => {
            by_uid.lock().remove(&deployment.uid());
            (context.deployment_subscriptions).unsubscribe(&deployment.name_any());
        }
        Change::Applied(deployment) => {
            let is_orphaning = deployment.finalizers().iter().any(|name| name == "orphan");
            let mut by_uid = by_uid.lock();
            let tracked = by_uid.entry(deployment.uid()).or_default();
            (tracked.saw_orphan_finalizer).fetch_or(is_orphaning, Ordering::Relaxed);
            queue.push(&deployment.name_any());
        }
    });
    let working = queue::work(store, wakeups, WORKERS, &context.metrics, |deployment| {
        let tracked = by_uid.lock().get(&deployment.uid()).cloned();
        let (reconciler, tracked) = (reconciler.clone(), tracked.unwrap_or_default());
        async move {
            let mut cache = tracked.cache.lock().await;
            cache.saw_orphan_finalizer = tracked.saw_orphan_finalizer.load(Ordering::Relaxed);
            reconciler.reconcile(deployment, &mut cache).await
        }
    });
    tokio::select! {
        () = watching => {}
        () = working => {}
    }
}
