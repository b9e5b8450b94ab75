//! Reads a CRD's existing resources, to check that a change to the CRD would harm none of them.

use kitbag_client::{Error, Result};
use kitbag_plan::crd::{changed_schemas, first_harmed, structural_harm};
use kitbag_plan::object::served_versions;
use kitbag_plan::{Cause, Desired, Obstacle};
use serde_json::Value;

use crate::engine::Engine;
use crate::requests::failed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrdSafety {
    Check,
    Skip,
}

impl Engine<'_> {
    pub(super) async fn check_crd(&self, crd: &Desired) -> Result<(), Obstacle> {
        let harm = match self.harm_of(crd).await {
            Ok(None) => return Ok(()),
            Ok(Some(harm)) => harm,
            Err(error) if error.is_webhook_down() => {
                format!("its resources cannot be read to check them: {error}")
            }
            Err(error) => return Err(failed("check", crd.id())(error)),
        };
        let id = crd.id();
        let message = format!("{id}: {harm} (skipCRDUpgradeSafety lets it through)");
        Err(Obstacle::new(Cause::UnsafeCrd, message))
    }

    async fn harm_of(&self, crd: &Desired) -> Result<Option<String>> {
        let Some(old) = self.client().get_as::<Value>(&crd.address.path()).await? else {
            return Ok(None);
        };
        let (new, mut is_validated) = (crd.manifest.value(), false);
        if let Some(harm) = structural_harm(&old, &new) {
            return Ok(Some(harm));
        }
        for resource in served_versions(&old["spec"]) {
            let Some([before, after]) = changed_schemas(&old, &new, &resource.version) else {
                continue;
            };
            let collection = resource.address("", "").collection();
            let mut pages = self.client().list(&collection, 100);
            while let Some(page) = pages.next().await.transpose() {
                let objects = match page {
                    Err(Error::NotServed) => break,
                    page => page?,
                };
                // The CRD's rules run here only after the server has checked that their cost is
                // bounded.
                if !objects.is_empty() && !std::mem::replace(&mut is_validated, true) {
                    self.writer.dry_run().apply(&crd.address, &new).await?;
                }
                if let Some((object, fault)) = first_harmed(objects, before, after) {
                    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
                    let id = resource.address(text("namespace"), text("name")).id;
                    return Ok(Some(format!("in the existing {id}, {fault}")));
                }
            }
        }
        Ok(None)
    }
}
