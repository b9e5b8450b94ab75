//! Keeps what was written to a bundle's objects while its hooks ran.
//!
//! A hook's Pod often stores a key or a certificate with kubectl, which looks like a person's edit.
//! The hook does not run again, so a repair would lose the value for good. When the hooks have
//! ended, those fields are therefore moved to a field manager of their own.

use kitbag_client::{Error, Result};
use kitbag_plan::managed_fields::{HookWrites, credit_to_hooks, has_hook_writes, own_fingerprint};
use kitbag_plan::{Desired, Hash, HookEvent, Inventory, Obstacle, Plan, Written};
use serde_json::json;

use crate::engine::Engine;
use crate::requests::{concurrently, failed, retry_races};

impl Engine<'_> {
    pub(super) async fn keep_hook_writes(
        &self,
        plan: &Plan,
        event: HookEvent,
        inventory: &mut Inventory,
    ) -> Result<(), Obstacle> {
        let is_before = match event {
            HookEvent::PreDelete | HookEvent::PostDelete => return Ok(()),
            HookEvent::PreInstall | HookEvent::PreUpgrade | HookEvent::PreRollback => true,
            HookEvent::PostInstall | HookEvent::PostUpgrade | HookEvent::PostRollback => false,
        };
        let known = &*inventory;
        let installed = (plan.objects.iter())
            .filter(|object| !object.create_only)
            .filter_map(|object| Some((object, known.written(object.id())?)));
        let jobs = installed.map(|(object, written)| async move {
            match retry_races(|| self.keep_writes_to(object, written, is_before)).await {
                Ok(has_writes) => Ok(has_writes.then_some(object)),
                // The rollout may be what brings this version, or fixes its webhook.
                Err(Error::NotServed) => Ok(None),
                Err(error) if is_before && error.is_webhook_down() => Ok(None),
                Err(error) => Err(failed("keep what a hook wrote to", object.id())(error)),
            }
        });
        let results: Result<Vec<_>, _> = concurrently(jobs).await.into_iter().collect();
        let written_to = results?.into_iter().flatten();
        for secret in written_to.filter(|it| !is_before && it.id().is_secret()) {
            let manifest = secret.manifest.value();
            let data = manifest["data"].as_object().into_iter().flatten();
            let hashes = data.map(|(key, value)| (key.clone(), Hash::of(value)));
            inventory.get_or_add(&secret.address).data_at_hook = hashes.collect();
        }
        Ok(())
    }

    /// Returns whether a hook has ever written to the object.
    async fn keep_writes_to(
        &self,
        object: &Desired,
        written: Written,
        is_before: bool,
    ) -> Result<bool> {
        // The server is asked, because the object's watch may be behind the hook's.
        let address = &object.address;
        let found = self.client().get_metadata(&address.path()).await?;
        let Some(meta) = found.filter(|meta| Hash::of(&meta.uid) == written.uid) else {
            return Ok(false);
        };
        let manifest = object.body();
        let writes = match is_before {
            true => HookWrites::Beside(&manifest),
            false if own_fingerprint(&meta) == written.own_fields => HookWrites::ByKubectl,
            false => HookWrites::ByAnyone,
        };
        let Some(entries) = credit_to_hooks(&meta, address, writes) else {
            return Ok(has_hook_writes(&meta));
        };
        let patch = json!({"managedFields": entries});
        self.writer.merge_metadata(address, &meta, patch).await?;
        Ok(true)
    }
}
