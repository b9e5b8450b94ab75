//! The BundleDeployment that keeps an installation. It would undo a change to the instance alone,
//! so a command changes the deployment first, or refuses.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::installation::handle::Installation;
use crate::output::log as terminal;
use kitbag_api::{BundleDeployment, BundleInstance};

/// For the removal of its Bundles, once the instance is gone.
const LAST_STEPS: Duration = Duration::from_secs(30);

impl Installation {
    fn keeper_path(&self) -> String {
        format!("{}/{}", BundleDeployment::url_path(&(), None), self.name)
    }

    async fn keeper(&self, instance: &BundleInstance) -> Result<Option<BundleDeployment>> {
        if !BundleDeployment::keeps(&self.name, instance) {
            return Ok(None);
        }
        let found = match self.client.get(&self.keeper_path()).await {
            Err(kitbag_client::Error::NotServed) => None,
            reply => reply.context("read the BundleDeployment that keeps it")?,
        };
        Ok(found.map(|reply| reply.parse()).transpose()?)
    }

    pub async fn ensure_no_keeper(&self) -> Result<()> {
        let (name, Some(instance)) = (&self.name, self.find().await?) else {
            return Ok(());
        };
        ensure!(
            self.keeper(&instance).await?.is_none(),
            "{name} is kept by a BundleDeployment; change that with `kubectl edit bundledeployment {name}`, or let go of the installation with `kubectl delete bundledeployment {name} --cascade=orphan`"
        );
        Ok(())
    }

    /// Merges `spec` into the deployment's, if there is one.
    pub async fn patch_keeper(&self, instance: &BundleInstance, spec: &Value) -> Result<()> {
        let Some(keeper) = self.keeper(instance).await? else {
            return Ok(());
        };
        let patch = json!({"metadata": {"uid": keeper.uid()}, "spec": spec});
        let patched = self.client.merge(&self.keeper_path(), &patch).await;
        patched.context("change the BundleDeployment that keeps it")?;
        for (field, value) in spec.as_object().into_iter().flatten() {
            let name = &self.name;
            let text = format!(
                "BundleDeployment {name} keeps it, and has spec.{field}: {value} until that is changed there"
            );
            terminal::say("note", &text);
        }
        Ok(())
    }

    /// Returns whether there was a deployment.
    pub async fn delete_keeper(&self, instance: &BundleInstance) -> Result<bool> {
        let Some(keeper) = self.keeper(instance).await? else {
            return Ok(false);
        };
        let options =
            json!({"propagationPolicy": "Background", "preconditions": {"uid": keeper.uid()}});
        let deleted = self.client.delete(&self.keeper_path(), &options).await;
        deleted.context("delete the BundleDeployment that keeps it")?;
        Ok(true)
    }

    pub async fn await_keeper(&self, instance: &BundleInstance) -> Result<()> {
        let is_leaving = |keeper: BundleDeployment| keeper.metadata.deletion_timestamp.is_some();
        let gone = async {
            while self.keeper(instance).await?.is_some_and(is_leaving) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            Ok(())
        };
        let outcome = tokio::time::timeout(LAST_STEPS, gone).await;
        outcome.with_context(|| format!("BundleDeployment {} is still being deleted", self.name))?
    }
}
