//! Waits for kitbag's BundleDeployment CRD. rukpak's CRD has the same name, and as long as the
//! cluster has that one, rukpak itself may still be running.

use std::pin::pin;

use futures::StreamExt;
use kube::CustomResourceExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};

use kitbag_api::BundleDeployment;
use kitbag_client::{Client, WatchPauses};

/// Returns once the cluster serves kitbag's CRD. If it does not yet, `on_missing` is called once.
pub async fn wait_for_own_crd(client: &Client, on_missing: impl FnOnce()) {
    let kind = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
    let api = Api::<DynamicObject>::all_with(client.kube().clone(), &ApiResource::from_gvk(&kind));
    let crds = watcher::watch_object(api, BundleDeployment::crd_name());
    let mut crds = pin!(crds.backoff(WatchPauses::default()));
    let is_ours = |crd: &DynamicObject| {
        let categories = crd.data["status"]["acceptedNames"]["categories"].as_array();
        categories.is_some_and(|all| all.iter().any(|category| category == "kitbag"))
    };
    let mut on_missing = Some(on_missing);
    while let Some(crd) = crds.next().await {
        match crd {
            Ok(Some(crd)) if is_ours(&crd) => return,
            Ok(_) => on_missing.take().into_iter().for_each(|call| call()),
            Err(error) => tracing::warn!(kind = kind.kind, %error, "watch failed"),
        }
    }
}
