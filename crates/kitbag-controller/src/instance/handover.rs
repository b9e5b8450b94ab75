//! What keeps two controllers from serving one instance at once, as it moves between shards.
//!
//! Each write of the record names the version that it replaces. So whoever writes the record
//! makes the other's next write fail, and no rollout starts without one. A repair starts with no
//! such write, so it has to pass the engine's fence.

use std::time::Duration;

use serde_json::{Value, json};

use super::reconcile::{Error, Reconcile};
use crate::objects;
use kitbag_client::MetadataOnly;

/// Between looks at a suspended instance whose objects still bear another shard's label.
const SUSPENDED_RECHECK: Duration = Duration::from_secs(60);

impl Reconcile<'_> {
    /// Makes the record this shard's, if it is another's.
    pub(super) async fn take_over(&mut self) -> Result<(), Error> {
        let (settings, client) = (&self.context.settings, &self.context.cluster.client);
        if self.record.shard == settings.shard {
            return Ok(());
        }
        if !self.record.revisions.is_empty() {
            // Our watch may be behind, and the other shard right.
            let reply = client.get(&objects::path(&*self.instance)).await?;
            let fresh = reply
                .map(|reply| reply.parse::<MetadataOnly>())
                .transpose()?;
            if !fresh.is_some_and(|fresh| settings.serves(&fresh.metadata)) {
                return Err(Error::Outdated);
            }
            self.record.moving = true;
            // A shard in between may have relabelled objects without recording it.
            self.record.inventory.force_reapply();
        }
        self.record.shard.clone_from(&settings.shard);
        self.save().await
    }

    /// Until the objects have this shard's label, its watches do not report on them.
    pub(super) fn poll_while_moving(&mut self) {
        match (self.record.moving, self.instance.spec.suspend) {
            (true, true) => self.wake_after(SUSPENDED_RECHECK),
            (true, false) => self.retry(),
            (false, _) => {}
        }
    }

    /// A JSON patch operation that fails once the instance is another shard's.
    pub(super) fn still_ours(&self) -> Value {
        match &self.instance.metadata.labels {
            None => json!({"op": "test", "path": "/metadata/labels", "value": null}),
            Some(labels) => {
                let path = format!("/metadata/labels/{}", kitbag_plan::SHARD.replace('/', "~1"));
                json!({"op": "test", "path": path, "value": labels.get(kitbag_plan::SHARD)})
            }
        }
    }
}
