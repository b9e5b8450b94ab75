//! The finalizer: the instance goes first, by its own rules, and then the Bundles.
//!
//! The instance has no ownerReference. With one, a foreground deletion, which is Argo CD's default,
//! would have the garbage collector take an operator and its resources all at once. The Bundles do
//! have one, and its loss shows an `--cascade=orphan` even to a controller that was down for it.

use kube::{Resource, ResourceExt};
use serde_json::json;

use super::reconcile::{Error, Reconcile, during};
use crate::objects;
use kitbag_api::{Bundle, BundleDeployment, BundleInstance};

#[derive(serde::Deserialize)]
struct List {
    items: Vec<Bundle>,
}

impl Reconcile<'_> {
    pub(super) async fn delete(&mut self) -> Result<(), Error> {
        self.memory.poller = None;
        // Then `removal` lets go of the deployment, and its instance stays.
        let is_removal =
            kitbag_instance::crd_removal::is_under_way::<BundleDeployment>(self.client).await;
        if is_removal.map_err(during("read the CRD"))? {
            return Ok(());
        }
        let bundles = self.own_bundles().await;
        let bundles = bundles.map_err(during("list the Bundles"))?;
        // The garbage collector frees them all. One alone may have been labelled or restored by hand.
        let are_loose = if bundles.is_empty() {
            let uid = self.deployment.uid().unwrap_or_default();
            let found = self.storage().is_marker_orphaned(&uid).await;
            found.map_err(|error| Error::Record(error.to_string()))?
        } else {
            !bundles.iter().any(|it| self.is_anchored(it))
        };
        let orphaned = self.memory.orphaning || are_loose;
        let release = json!({"labels": {BundleDeployment::LABEL: null}});
        if let Some(instance) = self.instance.clone() {
            if !orphaned {
                self.delete_instance().await?;
                return self.report(None).await;
            }
            // A second deletion has changed the first one's meaning.
            if instance.metadata.deletion_timestamp.is_some() {
                if !self.memory.orphaning_passed_on {
                    self.request_deletion(&instance, "Orphan").await?;
                    self.memory.orphaning_passed_on = true;
                }
                return self.report(None).await;
            }
            let released = self.patch(&*instance, release.clone()).await;
            self.memory.written_instance =
                Some(released.map_err(during("release the BundleInstance"))?);
        }
        for bundle in &bundles {
            if orphaned || self.is_in_use(&bundle.name_any()) {
                let (mut release, mut others) =
                    (release.clone(), bundle.owner_references().to_vec());
                others.retain(|owner| Some(&owner.uid) != self.deployment.metadata.uid.as_ref());
                release["ownerReferences"] = json!(others);
                let released = self.patch(bundle, release).await;
                released.map_err(during("release a Bundle"))?;
            } else {
                self.delete_bundle(bundle).await?;
            }
        }
        self.set_finalizers(None).await
    }

    /// From the server, since the store may not have the garbage collector's changes yet.
    async fn own_bundles(&self) -> Result<Vec<Bundle>, kitbag_client::Error> {
        let (collection, label) = (Bundle::url_path(&(), None), BundleDeployment::LABEL);
        let path = format!("{collection}?labelSelector={label}%3D{}", self.name);
        let reply = self.client.get(&path).await?;
        Ok(reply
            .ok_or(kitbag_client::Error::NotServed)?
            .parse::<List>()?
            .items)
    }

    async fn delete_instance(&mut self) -> Result<(), Error> {
        // A deletionPolicy that was set a moment before the deletion must get there first.
        self.keep_instance(None).await?;
        if let Some(instance) = self.instance.as_deref()
            && instance.metadata.deletion_timestamp.is_none()
        {
            self.request_deletion(instance, "Background").await?;
        }
        Ok(())
    }

    async fn request_deletion(&self, instance: &BundleInstance, policy: &str) -> Result<(), Error> {
        let options =
            json!({"propagationPolicy": policy, "preconditions": {"uid": instance.uid()}});
        let deleted = self.client.delete(&objects::path(instance), &options).await;
        deleted
            .map(drop)
            .map_err(during("delete the BundleInstance"))
    }
}
