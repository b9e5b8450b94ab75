//! Keeps what was written to a bundle's objects while its hooks ran.
//!
//! A hook's pod often stores a key or a certificate with kubectl, which looks just like a person's
//! edit. The hook does not run again, so a repair would lose it for good. When the hooks have ended,
//! those fields are therefore moved to a field manager of their own.

use serde_json::json;

use super::client;
use super::engine::{ATTEMPTS, Engine, concurrently};
use super::event::Obstacle;
use super::fields::{self, HookWrites};
use super::inventory::{Hash, Inventory, Written};
use super::plan::{Desired, Moment, Plan};

impl Engine<'_> {
    pub(super) async fn keep_hook_writes(
        &self,
        plan: &Plan,
        moment: Moment,
        inventory: &Inventory,
    ) -> Result<(), Obstacle> {
        let is_before = match moment {
            Moment::PreDelete | Moment::PostDelete => return Ok(()),
            Moment::PreInstall | Moment::PreUpgrade | Moment::PreRollback => true,
            Moment::PostInstall | Moment::PostUpgrade | Moment::PostRollback => false,
        };
        let installed = (plan.objects.iter())
            .filter(|object| !object.create_only)
            .filter_map(|object| Some((object, inventory.get(object.id())?.written?)));
        let jobs = installed.map(|(object, written)| async move {
            let mut attempt = 1;
            loop {
                match self.keep_writes_to(object, written, is_before).await {
                    Err(error) if error.is_race() && attempt < ATTEMPTS => attempt += 1,
                    // The rollout may be what brings this version, or mends its webhook.
                    Err(client::Error::NotServed) => return Ok(()),
                    Err(error) if is_before && error.is_webhook_down() => return Ok(()),
                    result => {
                        let what = format!("keep what a hook wrote to {}", object.id());
                        return result.map_err(|error| Obstacle::request(what, &error));
                    }
                }
            }
        });
        concurrently(jobs).await.into_iter().collect()
    }

    async fn keep_writes_to(
        &self,
        object: &Desired,
        written: Written,
        is_before: bool,
    ) -> Result<(), client::Error> {
        // The object's watch may be behind the hook's, so the server is asked.
        let path = object.address.path();
        let found = self.cluster.client.get_metadata(&path).await?;
        let Some(meta) = found.filter(|meta| Hash::of(&meta.uid) == written.uid) else {
            return Ok(());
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
        }
        Ok(())
    }
}
