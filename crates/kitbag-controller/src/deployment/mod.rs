//! The BundleDeployment reconciler.
//!
//! It writes only Bundles, one BundleInstance and its own status; all that reaches the workloads
//! is the instance's doing. The one exception is `rukpak`, which prepares a deployment that rukpak
//! has installed.
//!
//! `follow` chooses a source, `bundles` keeps a Bundle for it, `instance` points the instance
//! there, `status` says what came of it, and `delete` is the finalizer. Start at `reconcile`.

mod bundles;
mod delete;
mod follow;
mod instance;
mod reconcile;
mod retreat;
mod rukpak;
mod status;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{CustomResourceExt, ResourceExt};
use parking_lot::Mutex;

use self::reconcile::{Memory, Shared};
use super::objects::{self, Change, Queue, Woken};
use super::{Context, metrics};
use kitbag_api::BundleDeployment;
use kitbag_client::{Client, WatchPauses};

/// A reconcile waits only for the API server.
const WORKERS: u16 = 16;

/// A deployment that the watch has shown.
#[derive(Clone, Default)]
struct Known {
    memory: Arc<tokio::sync::Mutex<Memory>>,
    /// Set by the watch, which sees the `orphan` finalizer however briefly it is there.
    orphaning: Arc<AtomicBool>,
}

pub async fn run(context: Arc<Context>, queue: Queue, woken: Woken) {
    let client = &context.cluster.client;
    let advice = "BundleDeployments are not served until the cluster has kitbag's CRD for them";
    await_crd(client, || tracing::warn!("{advice}")).await;
    // Or every Bundle and instance would first be taken for missing.
    if context.bundles.wait_until_ready().await.is_err()
        || context.instances.wait_until_ready().await.is_err()
    {
        return;
    }
    let (store, writer) = reflector::store::<BundleDeployment>();
    metrics::report_on_deployments(store.clone());
    let shared = Arc::new(Shared::new(context.clone(), queue.clone()));
    let known = Mutex::new(HashMap::<Option<String>, Known>::new());
    let following = objects::follow(client, writer, |change| match change {
        Change::Deleted(deployment) => {
            known.lock().remove(&deployment.uid());
            context.deployments.forget(&deployment.name_any());
        }
        Change::Applied(deployment) => {
            let is_orphaning = deployment.finalizers().iter().any(|name| name == "orphan");
            let mut known = known.lock();
            let known = known.entry(deployment.uid()).or_default();
            known.orphaning.fetch_or(is_orphaning, Ordering::Relaxed);
            queue.push(&deployment.name_any());
        }
    });
    let working = objects::work(store, woken, WORKERS, |deployment| {
        let known = known.lock().get(&deployment.uid()).cloned();
        let (shared, known) = (shared.clone(), known.unwrap_or_default());
        async move {
            let mut memory = known.memory.lock().await;
            memory.orphaning = known.orphaning.load(Ordering::Relaxed);
            reconcile::reconcile(&shared, deployment, &mut memory).await
        }
    });
    tokio::select! {
        () = following => {}
        () = working => {}
    }
}

/// Returns once the cluster serves our CRD, and calls `lacking` once if it does not yet. rukpak's
/// has the same name, and while that one is there, so may rukpak be.
pub async fn await_crd(client: &Client, lacking: impl FnOnce()) {
    let kind = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
    let api = Api::<DynamicObject>::all_with(client.kube().clone(), &ApiResource::from_gvk(&kind));
    let crds = watcher::watch_object(api, BundleDeployment::crd_name());
    let mut crds = pin!(crds.backoff(WatchPauses::default()));
    let is_ours = |crd: &DynamicObject| {
        let categories = crd.data["status"]["acceptedNames"]["categories"].as_array();
        categories.is_some_and(|all| all.iter().any(|category| category == "kitbag"))
    };
    let mut lacking = Some(lacking);
    while let Some(crd) = crds.next().await {
        match crd {
            Ok(Some(crd)) if is_ours(&crd) => return,
            Ok(_) => lacking.take().into_iter().for_each(|lacking| lacking()),
            Err(error) => tracing::warn!(kind = kind.kind, %error, "watch failed"),
        }
    }
}
