//! Finds an owner's objects again by their marks, for when its inventory is lost.

use crate::engine::{Cluster, concurrently};
use kitbag_client::client::{Error, MetadataOnly, Page};
use kitbag_plan::fields::MANAGER;
use kitbag_plan::id::escape;
use kitbag_plan::inventory::{Entry, Inventory};
use kitbag_plan::kinds::Resource;
use kitbag_plan::live::{self, HOOK_RUN};
use kitbag_plan::ownership::{Holder, OWNER_NAME, annotation};

impl Cluster {
    /// Lists every kind. What has no ownerReference and is no hook may have been meant to outlive its
    /// owner, which is no longer known, and so is taken to be kept.
    pub async fn rebuild_inventory(&self, owner: &str) -> Result<Inventory, Error> {
        let kinds = self.discovery.fresh().await?;
        let searches = (kinds.stored().iter()).map(|resource| self.recall_kind(resource, owner));
        let mut entries = Vec::new();
        for found in concurrently(searches).await {
            entries.extend(found?);
        }
        Ok(entries.into())
    }

    async fn recall_kind(&self, resource: &Resource, owner: &str) -> Result<Vec<Entry>, Error> {
        let collection = resource.address("", "").collection();
        let selector = escape(&format!("{OWNER_NAME}={owner}")).to_string();
        let reply = match self
            .client
            .get(&format!("{collection}?labelSelector={selector}"))
            .await
        {
            Ok(Some(reply)) => reply,
            Err(error) if error.is_outage(&resource.group) => return Err(error),
            // One kind that cannot be listed must not hold up the rest for ever.
            _ => return Ok(Vec::new()),
        };
        let (heads, _) = reply.parse::<Page<MetadataOnly>>()?.into_parts();
        let entries = heads.into_iter().filter_map(|MetadataOnly { metadata }| {
            // Controllers copy labels and annotations to what they make, as to a Service's Endpoints.
            let mut managers = metadata.managed_fields.iter().flatten();
            let is_ours = managers.any(|entry| entry.manager.as_deref() == Some(MANAGER))
                && Holder::of(&metadata).inventory() == Some(owner);
            let namespace = metadata.namespace.as_deref().unwrap_or_default();
            let address = resource.address(namespace, metadata.name.as_deref()?);
            let hook = annotation(&metadata, HOOK_RUN).is_some();
            is_ours.then(|| Entry {
                keep: !live::is_anchored(&metadata) && !hook,
                hook,
                ..Entry::unwritten(address)
            })
        });
        Ok(entries.collect())
    }
}
