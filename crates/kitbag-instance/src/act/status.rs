//! Writes the status.

use std::sync::Arc;

use kitbag_api::InstanceStatus;
use kitbag_plan::SHARD;
use serde_json::{Value, json};

use crate::error::Error;
use crate::reconcile::Reconcile;
use crate::resource;

impl Reconcile<'_> {
    pub fn status(&self) -> InstanceStatus {
        let (latest, none) = (self.latest(), InstanceStatus::default());
        self.seen.status(latest.status.as_ref().unwrap_or(&none))
    }

    /// Writes nothing if the status is as it was.
    pub async fn write_status(&mut self, status: InstanceStatus) -> Result<(), Error> {
        let latest = self.latest();
        if latest.status.as_ref() != Some(&status) {
            let test = Some(self.same_shard());
            let written = resource::set_status_if(self.client, &*latest, &status, test).await?;
            self.cache.written = Some(Arc::new(written));
            self.seen.note_status(latest.status.as_ref(), &status);
        }
        Ok(())
    }

    /// A JSON patch operation that fails once the instance is another shard's.
    pub fn same_shard(&self) -> Value {
        match &self.seen.instance.metadata.labels {
            None => json!({"op": "test", "path": "/metadata/labels", "value": null}),
            Some(labels) => {
                let path = format!("/metadata/labels/{}", SHARD.replace('/', "~1"));
                json!({"op": "test", "path": path, "value": labels.get(SHARD)})
            }
        }
    }
}
