//! Finds the first reason to keep an object of the inventory instead of deleting it.

use std::collections::BTreeSet;

use kitbag_client::Result;
use kitbag_plan::{Address, Entry, Inventory, Object, ObjectId};

use super::containers::ContainerSearch;
use crate::engine::Engine;

impl Engine<'_> {
    /// Objects in `assumed_gone` are ignored. A diff lists there what it would have deleted by now.
    pub(crate) async fn reason_to_keep(
        &self,
        entry: &Entry,
        object: &Object,
        inventory: &Inventory,
        assumed_gone: &BTreeSet<ObjectId>,
    ) -> Result<Option<String>> {
        let id = &entry.address.id;
        if let Some(reason) = self.deletion.reason_to_keep(entry, object) {
            return Ok(Some(reason.into()));
        }
        if let Some(name) = &entry.needed_by
            && let claim = Address::claim(&id.namespace, name)
            && let Some(meta) = self.cluster.lasting(&claim).await?
            && self.deletion.keeps_claim(&meta, inventory.get(&claim.id))
        {
            return Ok(Some(format!("it may be needed to open {}", claim.id)));
        }
        if !id.is_namespace() && !id.is_crd() {
            return Ok(None);
        }
        let search = ContainerSearch {
            engine: self,
            inventory,
            assumed_gone,
        };
        search.reason_to_keep(id, object).await
    }
}
