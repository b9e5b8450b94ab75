//! Hides an adopted release from Helm, whose `uninstall` would delete the objects that are now ours.

use kitbag_apply::Engine;
use kitbag_lifecycle::EventReason;
use kitbag_plan::Address;
use serde_json::json;

use crate::error::Error;
use crate::prepare::candidate::helm_secrets;
use crate::reconcile::Reconcile;

impl Reconcile<'_> {
    /// Helm finds a release's Secrets by their label `owner`. The Secrets stay, with its history.
    pub async fn retire_helm_release(&mut self, engine: &Engine<'_>) -> Result<(), Error> {
        let Some(identity) = self.seen.record.release_to_retire().cloned() else {
            return Ok(());
        };
        let patch = json!({"metadata": {"labels": {"owner": "kitbag"}}});
        for secret in helm_secrets(self.client, &identity).await? {
            let name = secret.name.unwrap_or_default();
            let address = Address::core("Secret", &identity.namespace, &name);
            match engine.writer.merge(&address.path(), &patch).await {
                Err(error) if error.is_transient() => return Err(error.into()),
                Err(error) => {
                    let warning = format!(
                        "Helm still lists the release, and would delete its objects; delete {}: {error}",
                        address.id
                    );
                    self.seen.warn(EventReason::HelmReleaseKept, &warning);
                }
                Ok(_) => {}
            }
        }
        (self.seen.record.helm_release.iter_mut()).for_each(|release| release.retired = true);
        self.save().await
    }
}
