//! Rebuilds a lost inventory from the owner labels on the cluster's objects.

use kitbag_client::{MetadataOnly, Result};
use kitbag_plan::object::metadata::{HOOK_RUN, annotation};
use kitbag_plan::ownership::{Holder, has_owner_reference};
use kitbag_plan::{Entry, Inventory, MANAGER, OWNER_NAME, Resource};

use crate::cluster::Cluster;
use crate::requests::concurrently;

impl Cluster {
    /// Searches every kind. An object that has no ownerReference and is not a hook is entered as
    /// kept, because it may have been meant to outlive its owner.
    pub async fn rebuild_inventory(&self, owner: &str) -> Result<Inventory> {
        let kinds = self.discovery.fresh().await?;
        let searches = kinds.stored.iter().map(|it| self.find_entries(it, owner));
        let mut entries = Vec::new();
        for found in concurrently(searches).await {
            entries.extend(found?);
        }
        Ok(entries.into())
    }

    async fn find_entries(&self, resource: &Resource, owner: &str) -> Result<Vec<Entry>> {
        let collection = resource.address("", "").collection();
        let selector = format!("{OWNER_NAME}={owner}");
        let found = match self.client.select(&collection, "label", &selector).await {
            // One kind that cannot be listed must not hold up the rest for ever.
            Err(error) if !error.is_outage(&resource.group) => Vec::new(),
            found => found?,
        };
        let entries = found.into_iter().filter_map(|MetadataOnly { metadata }| {
            // The label alone is no proof, because controllers copy it, as to a Service's
            // Endpoints.
            let mut managers = metadata.managed_fields.iter().flatten();
            let is_ours = managers.any(|entry| entry.manager.as_deref() == Some(MANAGER))
                && Holder::of(&metadata).inventory() == Some(owner);
            let hook = annotation(&metadata, HOOK_RUN).is_some();
            (is_ours && metadata.name.is_some()).then(|| Entry {
                keep: !has_owner_reference(&metadata) && !hook,
                hook,
                ..Entry::unwritten(resource.address_of(&metadata))
            })
        });
        Ok(entries.collect())
    }
}
