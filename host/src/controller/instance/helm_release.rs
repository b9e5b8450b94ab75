//! The Helm release whose objects an instance takes over.
//!
//! Helm keeps each revision of a release in a Secret of the release's namespace, and finds those by
//! their labels. While it does, `helm uninstall` would delete the objects that are now ours.

use kube::api::ObjectMeta;
use serde_json::json;

use super::reconcile::{Error, Reconcile};
use super::record::HelmRelease;
use crate::api::BundleInstance;
use crate::apply::{self, Address, Client, Engine, Obstacle};

async fn secrets(
    client: &Client,
    instance: &BundleInstance,
) -> Result<Vec<ObjectMeta>, apply::Error> {
    let collection = Address::core("Secret", &instance.spec.install_namespace, "").collection();
    let selector = format!("owner=helm,name={}", instance.release_name());
    client.select_metadata(&collection, &selector).await
}

/// A release that Helm has stored elsewhere, or has forgotten, counts as at its first revision.
pub async fn find(client: &Client, instance: &BundleInstance) -> Result<HelmRelease, Obstacle> {
    let found = secrets(client, instance).await;
    let found = found.map_err(|error| Obstacle::request("read the Helm release", &error))?;
    let revision = |meta: &ObjectMeta| meta.labels.as_ref()?.get("version")?.parse().ok();
    Ok(HelmRelease {
        revision: found.iter().filter_map(revision).max().unwrap_or(1),
        retired: false,
    })
}

impl Reconcile<'_> {
    /// Hides the release from Helm once its objects are ours. Its Secrets stay, with its history.
    pub(super) async fn retire_helm_release(&mut self, engine: &Engine<'_>) -> Result<(), Error> {
        let is_due = |release: &HelmRelease| !release.retired && self.record.installed.is_some();
        let Some(release) = self.record.helm_release.filter(is_due) else {
            return Ok(());
        };
        let patch = json!({"metadata": {"labels": {"owner": "kitbag"}}});
        for secret in secrets(&self.context.cluster.client, &self.instance).await? {
            let name = secret.name.unwrap_or_default();
            let address = Address::core("Secret", &self.instance.spec.install_namespace, &name);
            match engine.writer.merge(&address.path(), &patch).await {
                Err(error) if error.is_transient() => return Err(error.into()),
                Err(error) => {
                    let warning = format!(
                        "Helm still lists the release, and would delete its objects; delete {}: {error}",
                        address.id
                    );
                    self.warn("HelmReleaseKept", [warning]);
                }
                Ok(_) => {}
            }
        }
        self.record.helm_release = Some(HelmRelease {
            retired: true,
            ..release
        });
        self.save().await
    }
}
