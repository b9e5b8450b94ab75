//! Finds which of a plan's objects exist, and reads the Secrets that a rollout would take over.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kitbag_client::{Error, MetadataOnly, Result};
use kitbag_plan::object::metadata::{NEEDED_BY, name};
use kitbag_plan::{Address, Desired, ExistingSecret, ExistingSecrets, Inventory, Live};
use kitbag_plan::{ObjectId, Obstacle, Operation, Plan};
use serde_json::Value;

use crate::engine::Engine;
use crate::requests::{concurrently, failed};

/// Listing about this many objects costs the server as much as one GET.
const LISTED_FOR_EACH: usize = 20;

/// The objects of a plan that exist.
pub struct ExistingObjects(pub(super) HashMap<ObjectId, Arc<Live>>);

impl ExistingObjects {
    /// Whether Helm has installed one of the objects as part of this release.
    pub fn has_helm_release(&self, namespace: &str, name: &str) -> bool {
        let mut releases = self.0.values().filter_map(|it| it.helm_release.as_deref());
        releases.any(|release| *release == [namespace, name])
    }
}

/// The objects that a rollout writes. Hooks come first, so that an object which is also managed is
/// recorded as managed.
pub(super) fn written_by(plan: &Plan, operation: Operation) -> impl Iterator<Item = &Desired> {
    plan.hooks_around(operation).chain(&plan.objects)
}

impl Engine<'_> {
    /// Finds the objects that exist. The server is asked only about those that no watch knows.
    pub async fn find_existing(
        &self,
        plan: &Plan,
        operation: Operation,
    ) -> Result<ExistingObjects, Obstacle> {
        let (mut found, mut unknown) = (HashMap::new(), BTreeMap::<_, Vec<_>>::new());
        for Desired { address, .. } in written_by(plan, operation) {
            if let Some(live) = self.cluster.watches.peek(address) {
                found.insert(address.id.clone(), live);
            } else if !self
                .cluster
                .existence_index
                .lacked(&address.id, self.owner_meta)
            {
                let collection = unknown.entry(address.collection()).or_default();
                collection.push(address);
            }
        }
        let collections = unknown.values().map(|addresses| async move {
            let result = self.find_in_collection(addresses).await;
            result.map_err(failed("read", &addresses[0].id))
        });
        for result in concurrently(collections).await {
            found.extend(result?);
        }
        Ok(ExistingObjects(found))
    }

    /// Answers with one list if there are several objects and the collection is not far larger, and
    /// otherwise with a GET for each.
    async fn find_in_collection(
        &self,
        addresses: &[&Address],
    ) -> Result<Vec<(ObjectId, Arc<Live>)>> {
        // The plan may bring the kind's CRD or fix its webhook. Each write checks ownership again.
        let counts_as_absent = |it: &Error| matches!(it, Error::NotServed) || it.is_webhook_down();
        let (client, limit) = (self.client(), LISTED_FOR_EACH * addresses.len());
        let mut pages = client.list_metadata(&addresses[0].collection(), limit);
        let mut items = Vec::new();
        if addresses.len() > 2 {
            match pages.next().await {
                Err(error) if counts_as_absent(&error) => return Ok(Vec::new()),
                page => items = page?.unwrap_or_default(),
            }
        }
        if !pages.is_done() {
            let reads = (addresses.iter()).map(|it| async move { client.get_as(&it.path()).await });
            for result in concurrently(reads).await {
                match result {
                    Err(error) if counts_as_absent(&error) => {}
                    item => items.extend(item?),
                }
            }
        }
        let keyed = |MetadataOnly { metadata }| (name(&metadata).to_owned(), metadata);
        let mut by_name: HashMap<_, _> = items.into_iter().map(keyed).collect();
        let found = addresses.iter().filter_map(|Address { id, .. }| {
            let object = by_name.remove(&id.name)?.into();
            Some((id.clone(), Arc::new(Live::of(id, &object))))
        });
        Ok(found.collect())
    }

    /// Reads the plan's Secrets that exist although no rollout in the inventory has written them.
    pub async fn existing_secrets(
        &self,
        plan: &Plan,
        existing: &ExistingObjects,
        inventory: &Inventory,
    ) -> Result<ExistingSecrets, Obstacle> {
        let mut found = BTreeMap::new();
        for object in plan.all().filter(|object| object.id().is_secret()) {
            let id = object.id();
            let is_written = inventory.get(id).is_some_and(|it| it.last_action.is_some());
            if existing.0.contains_key(id) && !is_written {
                let secret = self.read_secret(&object.address).await;
                let secret = secret.map_err(failed("read", id))?;
                found.extend(secret.map(|secret| (id.clone(), secret)));
            }
        }
        Ok(ExistingSecrets(found))
    }

    async fn read_secret(&self, address: &Address) -> Result<Option<ExistingSecret>> {
        let Some(mut secret) = self.client().get_as::<Value>(&address.path()).await? else {
            return Ok(None);
        };
        let (data, mut claim) = (secret["data"].take(), None);
        if let Some(name) = secret["metadata"]["annotations"][NEEDED_BY].as_str() {
            let address = Address::claim(&address.id.namespace, name);
            claim = self.cluster.lasting(&address).await?.map(|_| address.id);
        }
        Ok(Some(ExistingSecret { data, claim }))
    }
}
