//! Keeps what was written to a bundle's objects while its hooks ran.
//!
//! A hook's pod often stores a key or a certificate with kubectl, which looks just like a person's
//! edit. The hook does not run again, so a repair would lose it for good. When the hooks have ended,
//! those fields are therefore moved to a field manager of their own.

use serde_json::json;

use crate::engine::{ATTEMPTS, Engine, concurrently};
use kitbag_client::client;
use kitbag_plan::event::Obstacle;
use kitbag_plan::fields::{self, HookWrites};
use kitbag_plan::inventory::{Hash, Inventory, Written};
use kitbag_plan::plan::{Desired, HookEvent, Plan};

impl Engine<'_> {
    pub(super) async fn keep_hook_writes(
        &self,
        plan: &Plan,
        moment: HookEvent,
        inventory: &mut Inventory,
    ) -> Result<(), Obstacle> {
        let is_before = match moment {
            HookEvent::PreDelete | HookEvent::PostDelete => return Ok(()),
            HookEvent::PreInstall | HookEvent::PreUpgrade | HookEvent::PreRollback => true,
            HookEvent::PostInstall | HookEvent::PostUpgrade | HookEvent::PostRollback => false,
        };
        let known = &*inventory;
        let installed = (plan.objects.iter())
            .filter(|object| !object.create_only)
            .filter_map(|object| Some((object, known.get(object.id())?.written?)));
        let jobs = installed.map(|(object, written)| async move {
            let mut attempt = 1;
            loop {
                match self.keep_writes_to(object, written, is_before).await {
                    Err(error) if error.is_race() && attempt < ATTEMPTS => attempt += 1,
                    // The rollout may be what brings this version, or mends its webhook.
                    Err(client::Error::NotServed) => return Ok(None),
                    Err(error) if is_before && error.is_webhook_down() => return Ok(None),
                    result => {
                        let what = format!("keep what a hook wrote to {}", object.id());
                        let written_to = result.map(|has_writes| has_writes.then_some(object));
                        return written_to.map_err(|error| error.obstacle(what));
                    }
                }
            }
        });
        let results: Result<Vec<_>, _> = concurrently(jobs).await.into_iter().collect();
        for secret in results?
            .into_iter()
            .flatten()
            .filter(|it| !is_before && it.id().is_secret())
        {
            let manifest = secret.manifest.value();
            let data = manifest["data"].as_object().into_iter().flatten();
            inventory.get_or_add(&secret.address).data_at_hook = data
                .map(|(key, value)| (key.clone(), Hash::of(value)))
                .collect();
        }
        Ok(())
    }

    /// Returns whether a hook has ever written to the object.
    async fn keep_writes_to(
        &self,
        object: &Desired,
        written: Written,
        is_before: bool,
    ) -> Result<bool, client::Error> {
        // The object's watch may be behind the hook's, so the server is asked.
        let path = object.address.path();
        let found = self.cluster.client.get_metadata(&path).await?;
        let Some(meta) = found.filter(|meta| Hash::of(&meta.uid) == written.uid) else {
            return Ok(false);
        };
        let manifest = object.body();
        let writes = match is_before {
            true => HookWrites::Beside(&manifest),
            false if fields::own_fingerprint(&meta) == written.own_fields => HookWrites::ByKubectl,
            false => HookWrites::ByAnyone,
        };
        if let Some(entries) = fields::credit_to_hooks(&meta, &object.address, writes) {
            let metadata =
                json!({"resourceVersion": meta.resource_version, "managedFields": entries});
            self.writer
                .merge(&path, &json!({"metadata": metadata}))
                .await?;
            return Ok(true);
        }
        Ok(fields::has_hook_writes(&meta))
    }
}
