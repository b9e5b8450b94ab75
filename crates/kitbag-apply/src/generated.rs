//! Reads the Secrets that a rollout would take over.

use std::collections::BTreeMap;

use kitbag_plan::generated::{Existing, ExistingSecrets};
use kitbag_plan::ownership::NEEDED_BY;
use kitbag_plan::plan::Desired;
use kitbag_plan::{Address, Inventory, Obstacle, Plan};
use serde_json::Value;

use crate::engine::Engine;
use crate::preflight::ExistingObjects;

impl Engine<'_> {
    /// The plan's Secrets that exist, though no rollout in the inventory has written them.
    pub async fn existing_secrets(
        &self,
        plan: &Plan,
        survey: &ExistingObjects,
        inventory: &Inventory,
    ) -> Result<ExistingSecrets, Obstacle> {
        let is_taken_over = |object: &&Desired| {
            let id = object.id();
            let is_new = inventory
                .get(id)
                .is_none_or(|entry| entry.last_action.is_none());
            id.is_secret() && survey.has(id) && is_new
        };
        let mut found = BTreeMap::new();
        for object in plan.all().filter(is_taken_over) {
            let reply = self.cluster.client.get(&object.address.path()).await;
            let secret = reply.and_then(|it| it.map(|reply| reply.parse::<Value>()).transpose());
            let unread =
                |error: kitbag_client::Error| error.obstacle(format_args!("read {}", object.id()));
            if let Some(mut secret) = secret.map_err(unread)? {
                let mut claim = None;
                if let Some(name) = secret["metadata"]["annotations"][NEEDED_BY].as_str() {
                    let address =
                        Address::core("PersistentVolumeClaim", &object.id().namespace, name);
                    let found = self.cluster.client.get_metadata(&address.path()).await;
                    claim = found
                        .map_err(unread)?
                        .filter(|it| it.deletion_timestamp.is_none())
                        .map(|_| address.id);
                }
                let data = secret["data"].take();
                found.insert(object.id().clone(), Existing { data, claim });
            }
        }
        Ok(ExistingSecrets(found))
    }
}
