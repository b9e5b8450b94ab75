//! Adds and removes the finalizer that makes the deletion of an instance an uninstall.

use std::sync::Arc;

use kitbag_api::BundleInstance;
use kitbag_lifecycle::{EventReason, FINALIZER, Record};
use kube::ResourceExt;
use serde_json::json;

use crate::error::Error;
use crate::reconcile::Reconcile;
use crate::{crd_removal, resource};

impl Reconcile<'_> {
    pub async fn add_finalizer(&mut self) -> Result<(), Error> {
        let instance = self.seen.instance.clone();
        let finalizers = [instance.finalizers(), &[FINALIZER.into()]].concat();
        self.set_finalizers(&instance, finalizers).await
    }

    pub async fn remove_finalizer(&mut self) -> Result<(), Error> {
        let mut instance = self.seen.instance.clone();
        if self.seen.must_orphan_unknown_objects()
            && let Some(reply) =
                crd_removal::orphan::<BundleInstance>(self.client, &instance.metadata).await?
        {
            instance = Arc::new(reply.parse()?);
        }
        // This is needed even with no record, because a crash may have left a revision behind.
        self.storage.delete_all().await?;
        self.seen.record = Record::default();
        let others = instance.finalizers().iter().filter(|it| *it != FINALIZER);
        self.set_finalizers(&instance, others.cloned().collect())
            .await?;
        self.cache.is_gone = true;
        self.seen
            .event(EventReason::DeletionSucceeded, "uninstalled");
        Ok(())
    }

    pub async fn release(&mut self) -> Result<(), Error> {
        crd_removal::release::<BundleInstance>(self.client, &self.seen.instance.metadata).await?;
        self.cache.is_gone = true;
        Ok(())
    }

    async fn set_finalizers(
        &mut self,
        instance: &BundleInstance,
        new: Vec<String>,
    ) -> Result<(), Error> {
        // The test keeps others' finalizers safe, and lets changes to the rest of the object pass.
        let meta = &instance.metadata;
        let unchanged = match &meta.finalizers {
            Some(old) => json!({"op": "test", "path": "/metadata/finalizers", "value": old}),
            None => {
                json!({"op": "replace", "path": "/metadata/resourceVersion", "value": meta.resource_version})
            }
        };
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": meta.uid},
            unchanged,
            {"op": "add", "path": "/metadata/finalizers", "value": new},
        ]);
        let reply = self
            .client
            .json_patch(&resource::path(instance), &patch)
            .await?;
        self.cache.written = Some(Arc::new(reply.parse()?));
        Ok(())
    }
}
