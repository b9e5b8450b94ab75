//! Handles an installation that a BundleDeployment owns.
//!
//! The BundleDeployment would undo a change to the instance alone. So a command either changes the
//! BundleDeployment first, or refuses.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kitbag_api::{BundleDeployment, BundleInstance};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::api::{DEPLOYMENTS, delete_options};
use super::handle::Installation;
use crate::output::stderr;

/// How long a BundleDeployment may take to remove its Bundles once its instance is gone.
const DELETION_TIMEOUT: Duration = Duration::from_secs(30);

impl Installation {
    fn owner_path(&self) -> String {
        format!("{DEPLOYMENTS}/{}", self.name)
    }

    async fn owner(&self, instance: &BundleInstance) -> Result<Option<BundleDeployment>> {
        if !BundleDeployment::keeps(&self.name, instance) {
            return Ok(None);
        }
        let found = match self.client.get(&self.owner_path()).await {
            Err(kitbag_client::Error::NotServed) => None,
            reply => reply.context("read the installation's BundleDeployment")?,
        };
        Ok(found.map(|reply| reply.parse()).transpose()?)
    }

    pub async fn ensure_no_owner(&self) -> Result<()> {
        let (name, Some(instance)) = (&self.name, self.find().await?) else {
            return Ok(());
        };
        ensure!(
            self.owner(&instance).await?.is_none(),
            "{name} is kept by a BundleDeployment; change that with `kubectl edit bundledeployment {name}`, or detach the installation from it with `kubectl delete bundledeployment {name} --cascade=orphan`"
        );
        Ok(())
    }

    /// Merges `spec` into the spec of the owner, if there is one, and then into the instance's.
    pub async fn patch(&self, instance: &BundleInstance, spec: Value) -> Result<BundleInstance> {
        let patch = |uid| json!({"metadata": {"uid": uid}, "spec": spec});
        if let Some(owner) = self.owner(instance).await? {
            let (name, path) = (&self.name, self.owner_path());
            let patched = self.client.merge(&path, &patch(owner.uid())).await;
            patched.context("change the installation's BundleDeployment")?;
            for (field, value) in spec.as_object().into_iter().flatten() {
                stderr::note(&format!(
                    "BundleDeployment {name} owns this installation, and has spec.{field}: {value} until that is changed there"
                ));
            }
        }
        let patch = patch(instance.uid());
        Ok(self.client.merge(&self.path(), &patch).await?.parse()?)
    }

    /// Returns whether there was an owner to delete.
    pub async fn delete_owner(&self, instance: &BundleInstance) -> Result<bool> {
        let Some(owner) = self.owner(instance).await? else {
            return Ok(false);
        };
        let options = delete_options(owner.uid());
        let deleted = self.client.delete(&self.owner_path(), &options).await;
        deleted.context("delete the installation's BundleDeployment")?;
        Ok(true)
    }

    pub async fn wait_for_owner_deletion(&self, instance: &BundleInstance) -> Result<()> {
        let is_deleting = |owner: BundleDeployment| owner.metadata.deletion_timestamp.is_some();
        let gone = async {
            while self.owner(instance).await?.is_some_and(is_deleting) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            Ok(())
        };
        let outcome = tokio::time::timeout(DELETION_TIMEOUT, gone).await;
        outcome.with_context(|| format!("BundleDeployment {} is still being deleted", self.name))?
    }
}
