//! The Helm release whose objects an instance takes over.
//!
//! Helm keeps each revision of a release in a Secret of the release's namespace, and finds those by
//! their labels. While it does, `helm uninstall` would delete the objects that are now ours.

use kube::api::ObjectMeta;
use serde_json::json;

use super::reconcile::{Error, Reconcile};
use super::record::{HelmRelease, Identity};
use kitbag_apply::Engine;
use kitbag_client::Client;
use kitbag_plan::{Address, Obstacle};

async fn secrets(
    client: &Client,
    identity: &Identity,
) -> Result<Vec<ObjectMeta>, kitbag_client::Error> {
    let collection = Address::core("Secret", &identity.namespace, "").collection();
    let selector = format!("owner=helm,name={}", identity.release);
    client.select_metadata(&collection, &selector).await
}

/// A release that Helm has stored elsewhere, or has forgotten, counts as at its first revision.
pub async fn find(client: &Client, identity: &Identity) -> Result<HelmRelease, Obstacle> {
    let found = secrets(client, identity).await;
    let found = found.map_err(|error| error.obstacle("read the Helm release"))?;
    let revision = |meta: &ObjectMeta| meta.labels.as_ref()?.get("version")?.parse().ok();
    Ok(HelmRelease {
        revision: found.iter().filter_map(revision).max().unwrap_or(1),
        retired: false,
    })
}

impl Reconcile<'_> {
    /// Hides the release from Helm once its objects are ours. Its Secrets stay, with its history.
    pub(super) async fn retire_helm_release(&mut self, engine: &Engine<'_>) -> Result<(), Error> {
        let installed = self.record.revision(self.record.installed);
        let identity = installed.and_then(|revision| revision.identity.clone());
        let release = self.record.helm_release.filter(|release| !release.retired);
        let is_applied = self.record.applying().is_none();
        let Some((release, identity)) = release.zip(identity).filter(|_| is_applied) else {
            return Ok(());
        };
        let patch = json!({"metadata": {"labels": {"owner": "kitbag"}}});
        for secret in secrets(&self.context.cluster.client, &identity).await? {
            let name = secret.name.unwrap_or_default();
            let address = Address::core("Secret", &identity.namespace, &name);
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
