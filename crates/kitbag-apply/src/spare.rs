//! The reasons not to delete an object. Each is a small rule; the first that holds is given.

use std::collections::BTreeSet;

use kube::api::ObjectMeta;

use crate::dependents::{OWNER_DEPTH, Owner};
use crate::engine::{Engine, concurrently};
use kitbag_client::client::{self, MetadataOnly};
use kitbag_plan::id::{Address, ObjectId};
use kitbag_plan::inventory::{Entry, Inventory};
use kitbag_plan::kinds::Resource;
use kitbag_plan::live::Object;
use kitbag_plan::ownership::{Holder, MADE_FOR, annotation, is_kept};
use kitbag_plan::plan::definitions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    SpareData,
    /// Spares only what is to be kept, and what holds that.
    All,
    /// Spares everything.
    Orphan,
}

/// What a Namespace or a CRD is searched with.
struct Search<'a> {
    engine: &'a Engine<'a>,
    inventory: &'a Inventory,
    doomed: &'a BTreeSet<ObjectId>,
}

impl Engine<'_> {
    /// `doomed` objects count as gone: a forecast has not deleted them.
    pub(super) async fn reason_to_spare(
        &self,
        entry: &Entry,
        object: &Object,
        inventory: &Inventory,
        doomed: &BTreeSet<ObjectId>,
    ) -> Result<Option<String>, client::Error> {
        let (id, meta) = (&entry.address.id, &object.metadata);
        let spares_data = self.deletion == Deletion::SpareData;
        let rules = [
            (self.deletion == Deletion::Orphan, "everything is orphaned"),
            (entry.keep || is_kept(meta), "its lifecycle is keep"),
            (
                id.is_namespace() && annotation(meta, MADE_FOR).is_some(),
                "it was made as an install namespace",
            ),
            (spares_data && id.is_claim(), "it may hold data"),
            (
                spares_data && id.is_volume() && !object.spec()["claimRef"].is_null(),
                "it has been claimed",
            ),
        ];
        if let Some((_, reason)) = rules.into_iter().find(|(holds, _)| *holds) {
            return Ok(Some(reason.into()));
        }
        if let Some(name) = &entry.needed_by {
            let claim = Address::core("PersistentVolumeClaim", &id.namespace, name);
            let found = self.cluster.client.get_metadata(&claim.path()).await?;
            if found.is_some_and(|found| {
                found.deletion_timestamp.is_none()
                    && self.spares_claim(&found, inventory.get(&claim.id))
            }) {
                return Ok(Some(format!("it may be needed to open {}", claim.id)));
            }
        }
        if !id.is_namespace() && !id.is_crd() {
            return Ok(None);
        }

        let kinds = self.cluster.discovery.fresh().await?;
        let search = Search {
            engine: self,
            inventory,
            doomed,
        };
        let held = if id.is_crd() {
            let Some(resource) = definitions(&object.spec()).into_iter().next() else {
                return Ok(Some(
                    "it serves no version, so its resources cannot be listed".into(),
                ));
            };
            if !object.is_established() {
                return Ok(None);
            }
            search.first_held(&resource, "").await
        } else {
            let searches = kinds
                .stored()
                .iter()
                .filter(|resource| resource.namespaced)
                .map(|resource| search.first_held(resource, &id.name));
            let found = concurrently(searches)
                .await
                .into_iter()
                .filter_map(Result::transpose);
            // One object in hand decides, whatever else could not be listed.
            found.min_by_key(Result::is_err).transpose()
        };
        let unlisted = kinds
            .stale_groups()
            .first()
            .filter(|_| id.is_namespace() && spares_data);
        match (held, unlisted) {
            (Ok(Some(held)), _) => Ok(Some(format!("it holds {held}"))),
            (Ok(None), Some(group)) => Ok(Some(format!(
                "it may hold objects of {group}, whose server is down"
            ))),
            (Ok(None), None) => Ok(None),
            // Often the operator that served the webhook has just been removed.
            (Err(error), _) if error.is_webhook_down() => {
                Ok(Some(format!("what it holds cannot be listed: {error}")))
            }
            (Err(error), _) => Err(error),
        }
    }
}

impl Search<'_> {
    /// The first object of a collection that must not go with its container.
    async fn first_held(
        &self,
        resource: &Resource,
        namespace: &str,
    ) -> Result<Option<ObjectId>, client::Error> {
        if resource.kind == "Event" && matches!(resource.group.as_str(), "" | "events.k8s.io") {
            return Ok(None);
        }
        let (collection, mut token) = (resource.address(namespace, "").collection(), None);
        loop {
            let page = match self
                .engine
                .cluster
                .client
                .list_metadata(&collection, 200, token.as_deref())
                .await
            {
                // Its CRD has just been deleted.
                Err(client::Error::NotServed) if !namespace.is_empty() => return Ok(None),
                page => page?,
            };
            let heads;
            (heads, token) = page.into_parts();
            for MetadataOnly { metadata } in heads {
                let id = identify(resource, &metadata);
                if self.counts(&id, &metadata).await? {
                    return Ok(Some(id));
                }
            }
            if token.is_none() {
                return Ok(None);
            }
        }
    }

    async fn counts(&self, id: &ObjectId, meta: &ObjectMeta) -> Result<bool, client::Error> {
        if meta.deletion_timestamp.is_some() || self.doomed.contains(id) {
            return Ok(false);
        }
        // What was to be deleted has been by now, so what the inventory still has is wanted.
        if is_kept(meta) || self.inventory.get(id).is_some() {
            return Ok(true);
        }
        let automatic = matches!(
            (id.group_kind(), id.name.as_str()),
            (("", "ServiceAccount"), "default") | (("", "ConfigMap"), "kube-root-ca.crt")
        );
        if automatic || self.engine.deletion == Deletion::All {
            return Ok(false);
        }
        Ok(id.is_claim()
            || self.is_anothers(meta)
            || !self.depends_on_ours(meta, OWNER_DEPTH).await?)
    }

    fn is_anothers(&self, meta: &ObjectMeta) -> bool {
        Holder::of(meta)
            .inventory()
            .is_some_and(|name| name != self.engine.owner())
    }

    /// Whether each owner of an object is ours, or is gone, or depends on such in turn. An object
    /// beyond `depth` counts as someone's.
    async fn depends_on_ours(
        &self,
        meta: &ObjectMeta,
        depth: usize,
    ) -> Result<bool, client::Error> {
        let owners = meta.owner_references.as_deref().unwrap_or_default();
        for owner in owners {
            let namespace = meta.namespace.as_deref().unwrap_or_default();
            let is_ours = match self.engine.find_owner(namespace, owner).await? {
                Owner::Gone => true,
                Owner::Unknown => false,
                Owner::Present(address, found) => {
                    self.inventory.get(&address.id).is_some()
                        || (depth > 0 && Box::pin(self.depends_on_ours(&found, depth - 1)).await?)
                }
            };
            if !is_ours {
                return Ok(false);
            }
        }
        Ok(!owners.is_empty())
    }
}

fn identify(resource: &Resource, meta: &ObjectMeta) -> ObjectId {
    let (namespace, name) = (meta.namespace.as_deref(), meta.name.as_deref());
    resource
        .address(namespace.unwrap_or_default(), name.unwrap_or_default())
        .id
}
