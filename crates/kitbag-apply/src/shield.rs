//! Keeps the garbage collector from claims and Secrets while their owners are deleted.
//!
//! Taking off their ownerReferences would not do, since an operator that still runs puts them back.
//! So each is shielded: it gets its Namespace as a second owner, and an entry in the inventory. That
//! entry is removed last, and with it go the shield and the references to owners that are gone.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use serde_json::json;

use crate::dependents::{Data, OWNER_DEPTH, Owner, Search};
use crate::engine::Engine;
use crate::remove::Removal;
use crate::spare::Deletion;
use kitbag_client::client::Error;
use kitbag_plan::event::{Cause, Obstacle};
use kitbag_plan::id::{Address, ObjectId};
use kitbag_plan::inventory::{Entry, Hash, Inventory};
use kitbag_plan::live::Object;
use kitbag_plan::ownership::{Holder, OWNER_NAME, RELEASED_BY, is_kept};
use kitbag_plan::workload;

/// Why a shielded object is spared.
pub const DEPENDENT_DATA: &str = "it may hold data, and would have gone with its owner";

/// What removing some objects means for the data that hangs on them.
#[derive(Default)]
pub struct Endangered {
    /// Whether the inventory has changed, and so must be stored before anything is deleted.
    pub is_news: bool,
    dependents: Vec<(Address, ObjectMeta)>,
}

fn is_shield(reference: &OwnerReference) -> bool {
    reference.api_version == "v1" && reference.kind == "Namespace"
}

impl Engine<'_> {
    /// Notes in the inventory what is to outlive these objects.
    pub(super) async fn note_data(
        &self,
        removed: &[Entry],
        inventory: &mut Inventory,
    ) -> Result<Endangered, Error> {
        let may_have_data = |entry: &&Entry| {
            let id = &entry.address.id;
            self.deletion != Deletion::Orphan
                && !(entry.shielded || id.may_hold_data() || (entry.hook && id.is_task()))
        };
        let ids: HashSet<_> = removed.iter().map(|entry| &entry.address.id).collect();
        let going = self.find_data(removed.iter().filter(may_have_data).collect(), inventory);
        let mut found = going.await?;
        // A workload that stays may still read a Secret that the bundle no longer has.
        if ids.iter().any(|id| id.is_secret()) {
            let stays = |entry: &&Entry| {
                let id = &entry.address.id;
                !ids.contains(id) && (workload::makes_pods(id) || workload::is_operated(id))
            };
            let staying = inventory.entries().filter(may_have_data).filter(stays);
            for (namespace, mut data) in self.find_data(staying.collect(), inventory).await? {
                data.dependents.clear();
                (data.secrets)
                    .retain(|name, _| ids.contains(&Address::core("Secret", &namespace, name).id));
                found.push((namespace, data));
            }
        }

        let mut endangered = Endangered::default();
        for (namespace, data) in found {
            for (name, claim) in data.secrets {
                let id = Address::core("Secret", &namespace, &name).id;
                if let Some(entry) = inventory.get_mut(&id).filter(|it| it.needed_by.is_none()) {
                    (entry.needed_by, endangered.is_news) = (Some(claim), true);
                }
            }
            for (address, _) in &data.dependents {
                let entry = inventory.get_or_add(address);
                endangered.is_news |= !std::mem::replace(&mut entry.shielded, true);
            }
            endangered.dependents.extend(data.dependents);
        }
        Ok(endangered)
    }

    /// By namespace, the data that hangs on these objects.
    async fn find_data(
        &self,
        entries: Vec<&Entry>,
        inventory: &Inventory,
    ) -> Result<Vec<(String, Data)>, Error> {
        let candidates: Vec<_> = entries.iter().map(|entry| &entry.address).collect();
        let ids: HashSet<_> = candidates.iter().map(|it| &it.id).collect();
        let is_root = |id: &ObjectId, meta: &ObjectMeta| {
            let written = inventory.get(id).and_then(|entry| entry.written);
            let is_ours = Holder::of(meta).inventory() == Some(self.owner())
                || written.is_some_and(|written| written.uid == Hash::of(&meta.uid));
            ids.contains(id) && is_ours
        };
        let mut found = Vec::new();
        for (namespace, mut claims) in self.claims_near(&candidates).await? {
            claims.retain(|claim| {
                let name = claim.name.as_deref().unwrap_or_default();
                let id = Address::core("PersistentVolumeClaim", &namespace, name).id;
                self.spares_claim(claim, inventory.get(&id))
            });
            if !claims.is_empty() {
                let mut search = Search::new(self, &namespace, &is_root);
                let data = search.data(claims, &candidates).await?;
                found.push((namespace.clone(), data));
            }
        }
        Ok(found)
    }

    /// `entry` is the claim's, if the inventory has one.
    pub(super) fn spares_claim(&self, claim: &ObjectMeta, entry: Option<&Entry>) -> bool {
        self.deletion != Deletion::All || is_kept(claim) || entry.is_some_and(|entry| entry.keep)
    }

    pub(super) async fn shield(&self, endangered: &Endangered) -> Result<(), Error> {
        let client = &self.cluster.client;
        for (address, meta) in &endangered.dependents {
            let mut references = meta.owner_references.clone().unwrap_or_default();
            if references.iter().any(is_shield) {
                continue;
            }
            let name = &address.id.namespace;
            let namespace = Address::core("Namespace", "", name).path();
            let uid = client.get_metadata(&namespace).await?.and_then(|it| it.uid);
            references.push(OwnerReference {
                api_version: "v1".into(),
                kind: "Namespace".into(),
                name: name.clone(),
                uid: uid.unwrap_or_default(),
                ..OwnerReference::default()
            });
            let metadata =
                json!({"resourceVersion": meta.resource_version, "ownerReferences": references});
            client
                .merge(&address.path(), &json!({"metadata": metadata}))
                .await?;
        }
        Ok(())
    }

    /// Takes the shield off, once no owner is left that the garbage collector is about to delete.
    /// Returns whether the object exists.
    pub(super) async fn unshield(&self, address: &Address) -> Result<bool, Obstacle> {
        let (client, id) = (&self.cluster.client, &address.id);
        let failed = |error: kitbag_client::Error| error.obstacle(format_args!("release {id}"));
        let Some(meta) = client.get_metadata(&address.path()).await.map_err(failed)? else {
            return Ok(false);
        };
        let mut lasting = Vec::new();
        for reference in meta
            .owner_references
            .iter()
            .flatten()
            .filter(|it| !is_shield(it))
        {
            let owner = self.find_owner(&id.namespace, reference).await;
            if let Owner::Present(owner, found) = owner.map_err(failed)?
                && found.deletion_timestamp.is_none()
            {
                let is_doomed = self.awaits_collection(&id.namespace, &found, OWNER_DEPTH);
                if is_doomed.await.map_err(failed)? {
                    let message = format!(
                        "waiting for {} to be deleted, so that {id} can be released",
                        owner.id
                    );
                    return Err(Obstacle::new(Cause::Terminating, message));
                }
                lasting.push(reference);
            }
        }
        let mut metadata =
            json!({"resourceVersion": meta.resource_version, "ownerReferences": lasting});
        // An object with an instance's marks is released by that instance.
        if lasting.is_empty() && meta.labels.iter().all(|it| !it.contains_key(OWNER_NAME)) {
            metadata["labels"] = json!({RELEASED_BY: self.owner()});
            metadata["annotations"] = json!({RELEASED_BY: self.owner()});
        }
        let patch = json!({"metadata": metadata});
        client
            .merge(&address.path(), &patch)
            .await
            .map_err(failed)?;
        Ok(true)
    }

    /// Whether an object has owners, and each is gone or is on its way out.
    async fn awaits_collection(
        &self,
        namespace: &str,
        meta: &ObjectMeta,
        depth: usize,
    ) -> Result<bool, Error> {
        let references = meta.owner_references.as_deref().unwrap_or_default();
        for reference in references {
            let is_leaving = match self.find_owner(namespace, reference).await? {
                Owner::Gone | Owner::Unknown => true,
                Owner::Present(_, owner) => {
                    owner.deletion_timestamp.is_some()
                        || (depth > 0
                            && Box::pin(self.awaits_collection(namespace, &owner, depth - 1))
                                .await?)
                }
            };
            if !is_leaving {
                return Ok(false);
            }
        }
        Ok(!references.is_empty())
    }

    /// Deletes an object that is to be created again. If it has data, all that depends on it is left
    /// for its successor to adopt.
    pub(super) async fn delete_to_replace(
        &self,
        address: &Address,
        old: &Object,
    ) -> Result<Removal, Error> {
        let (id, spec) = (&address.id, old.spec());
        let mut has_data = spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
        if workload::is_operated(id) {
            let is_root = |_: &ObjectId, meta: &ObjectMeta| meta.uid == old.metadata.uid;
            for (namespace, claims) in self.claims_near(&[address]).await? {
                let mut search = Search::new(self, &namespace, &is_root);
                has_data |= !search.data(claims, &[address]).await?.dependents.is_empty();
            }
        }
        let propagation = if has_data { "Orphan" } else { "Background" };
        self.delete(address, &old.metadata, propagation).await
    }
}
