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

use super::objects::Kind;
use super::{Context, retry};
use kitbag_api::{BundleDeployment, BundleInstance};
use kitbag_client::Client;
use kitbag_instance::crd_removal::{is_under_way, release};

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

pub async fn run(context: Arc<Context>) {
    let (client, removals) = (&context.cluster.client, &context.removals);
    // An instance is let go by its own reconciler, so that no write of a rollout comes after that.
    let instances = || orphan_all::<BundleInstance>(client);
    let deployments = || async {
        orphan_all::<BundleDeployment>(client).await?;
        let collection = BundleDeployment::url_path(&(), None);
        for deployment in client.select_metadata(&collection, "").await? {
            release::<BundleDeployment>(client, &deployment).await?;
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
