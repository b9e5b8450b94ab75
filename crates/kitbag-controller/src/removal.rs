//! Leaves every installation running when kitbag's own CRDs are deleted.
//!
//! Kubernetes then deletes each instance and deployment, which would otherwise be an uninstall.
//! Instead all of them are deleted once more with `--cascade=orphan`, and only then lose our
//! finalizer. The objects keep their marks and the revisions stay stored, so an instance that is
//! made again carries on where this one was.

use std::sync::Arc;
use std::time::Instant;

use kube::api::ObjectMeta;
use kube::{CustomResourceExt, Resource};
use serde_json::json;
use tokio::sync::Notify;

use super::instance::FINALIZER;
use super::objects::Kind;
use super::{Context, retry};
use kitbag_api::{BundleDeployment, BundleInstance};
use kitbag_client::Client;

/// Which of the CRDs have been seen terminating.
#[derive(Default)]
pub struct Removals {
    deployments: Notify,
    instances: Notify,
}

impl Removals {
    pub fn note(&self, crd: &ObjectMeta) {
        match crd
            .name
            .as_deref()
            .filter(|_| crd.deletion_timestamp.is_some())
        {
            Some(name) if name == BundleDeployment::crd_name() => self.deployments.notify_one(),
            Some(name) if name == BundleInstance::crd_name() => self.instances.notify_one(),
            _ => {}
        }
    }
}

/// Whether the kind's CRD is being deleted. The server is asked, since no order holds between the
/// watch of CRDs and that of the kind.
pub async fn is_under_way<K: CustomResourceExt>(
    client: &Client,
) -> Result<bool, kitbag_client::Error> {
    let path = format!(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}",
        K::crd_name()
    );
    let crd = client.get_metadata(&path).await?;
    Ok(crd.is_none_or(|crd| crd.deletion_timestamp.is_some()))
}

pub async fn run(context: Arc<Context>) {
    let (client, removals) = (&context.cluster.client, &context.removals);
    // An instance is let go by its own reconciler, so that no write of a rollout comes after that.
    let instances = || orphan_all::<BundleInstance>(client);
    let deployments = || async {
        orphan_all::<BundleDeployment>(client).await?;
        let collection = BundleDeployment::url_path(&(), None);
        for deployment in client.select_metadata(&collection, "").await? {
            let_go::<BundleDeployment>(client, &deployment).await?;
        }
        Ok(())
    };
    tokio::join!(
        serve::<BundleInstance, _>(client, &removals.instances, instances),
        serve::<BundleDeployment, _>(client, &removals.deployments, deployments),
    );
}

async fn serve<K: CustomResourceExt, F>(client: &Client, terminating: &Notify, work: impl Fn() -> F)
where
    F: Future<Output = Result<(), kitbag_client::Error>>,
{
    loop {
        terminating.notified().await;
        let since = Instant::now();
        loop {
            // The CRD may have been made anew since the watch showed it.
            let outcome = match is_under_way::<K>(client).await {
                Ok(true) => work().await,
                other => other.map(drop),
            };
            match outcome {
                Ok(()) | Err(kitbag_client::Error::NotServed) => break,
                Err(error) => {
                    tracing::warn!(crd = K::crd_name(), %error, "could not let go of its objects")
                }
            }
            tokio::time::sleep(retry::delay(since)).await;
        }
    }
}

/// It takes one request, because `kubectl delete` may be about to take the controller's rights away.
async fn orphan_all<K: Kind>(client: &Client) -> Result<(), kitbag_client::Error> {
    let options = json!({"propagationPolicy": "Orphan"});
    client
        .delete(&K::url_path(&(), None), &options)
        .await
        .map(drop)
}

/// Has the garbage collector cut the object's dependents loose, and takes our finalizer off it.
pub async fn let_go<K: Kind>(
    client: &Client,
    object: &ObjectMeta,
) -> Result<(), kitbag_client::Error> {
    let name = object.name.as_deref().unwrap_or_default();
    let path = format!("{}/{name}", K::url_path(&(), None));
    let options = json!({"propagationPolicy": "Orphan", "preconditions": {"uid": object.uid}});
    client.delete(&path, &options).await?;
    while let Some(meta) = client.get_metadata(&path).await? {
        let mut finalizers = meta.finalizers.unwrap_or_default();
        finalizers.retain(|name| name != FINALIZER);
        let metadata = json!({"resourceVersion": meta.resource_version, "finalizers": finalizers});
        match client.merge(&path, &json!({"metadata": metadata})).await {
            // The garbage collector has just taken its own finalizer off.
            Err(error) if error.is_race() => {}
            Err(error) if error.code() != Some(404) => return Err(error),
            _ => break,
        }
    }
    tracing::info!(
        kind = &*K::kind(&()),
        name,
        "its CRD is being deleted; what it installed keeps running"
    );
    Ok(())
}
