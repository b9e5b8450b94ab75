//! Takes objects out of the inventory, by deleting or releasing them: some in a prune, all in an
//! uninstall. An entry goes only once its object has.

use std::collections::BTreeSet;

use kube::api::ObjectMeta;
use serde_json::json;

use crate::engine::{ATTEMPTS, Engine, Outcome, Pass, concurrently};
use crate::shield::DEPENDENT_DATA;
use crate::spare::Deletion;
use kitbag_client::client::{self, MetadataOnly};
use kitbag_plan::event::{Cause, Event, Obstacle, PruneResult};
use kitbag_plan::fields;
use kitbag_plan::health::{Health, State};
use kitbag_plan::id::Address;
use kitbag_plan::inventory::{Entry, Inventory};
use kitbag_plan::live::{self, Live, Object};
use kitbag_plan::order::{Rank, is_built_in};
use kitbag_plan::ownership::{Holder, NEEDED_BY, is_kept};
use kitbag_plan::plan::{HookEvent, Plan};
use kitbag_plan::progress::{HookRun, Uninstall, UninstallStage as Stage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Gone,
    Terminating,
}

impl Engine<'_> {
    /// Moves an uninstall on. Only the hooks of `plan` matter.
    pub async fn uninstall(
        &self,
        plan: &Plan,
        uninstall: &mut Uninstall,
        pass: &mut Pass<'_>,
    ) -> Outcome {
        loop {
            let hooks = &mut uninstall.hooks;
            let (outcome, next) = match uninstall.stage {
                Stage::PreHooks => (
                    self.run_delete_hooks(plan, HookEvent::PreDelete, hooks, pass)
                        .await,
                    Stage::Objects,
                ),
                Stage::Objects => (
                    self.remove(|entry| !may_serve_hooks(entry), pass).await,
                    Stage::PostHooks,
                ),
                Stage::PostHooks => (
                    self.run_delete_hooks(plan, HookEvent::PostDelete, hooks, pass)
                        .await,
                    Stage::Leftovers,
                ),
                Stage::Leftovers => return self.remove(|_| true, pass).await,
            };
            if outcome != Outcome::Done {
                return outcome;
            }
            uninstall.stage = next;
            if !plan.hooks.is_empty() {
                return Outcome::Checkpoint;
            }
        }
    }

    async fn run_delete_hooks(
        &self,
        plan: &Plan,
        moment: HookEvent,
        run: &mut HookRun,
        pass: &mut Pass<'_>,
    ) -> Outcome {
        // A failure stays stored when the hooks are then skipped, and must not block.
        let hooks: Vec<_> = plan.hooks_at(moment).collect();
        if hooks.is_empty() {
            return Outcome::Done;
        }
        self.run_hooks(plan, &hooks, moment, run, pass).await
    }

    /// Whether the garbage collector has cut the objects loose, as `--cascade=orphan` has it do.
    /// `None` if no object can tell. A rollout that `may_be_writing` can have tied some again since.
    pub async fn was_orphaned(
        &self,
        inventory: &Inventory,
        may_be_writing: bool,
    ) -> Result<Option<bool>, client::Error> {
        // A crash may have kept a write from being recorded.
        let would_be = |entry: &Entry| {
            !(entry.keep || entry.hook || entry.guards_data || entry.address.id.may_hold_data())
        };
        let is_orphaning = self.deletion == Deletion::Orphan;
        let anchored = inventory.entries().filter(|entry| {
            (entry.written).map_or(would_be(entry) && !is_orphaning, |written| written.anchored)
        });
        let looks = anchored.map(|entry| async move {
            let group = &entry.address.id.group;
            let meta = match self.locate(&entry.address).await {
                Ok(Some((_, Object { metadata, .. }))) => metadata,
                // A wrong guess would delete what was to stay.
                Err(error) if error.is_outage(group) && !is_orphaning => return Err(error),
                // One kind that cannot be read must not keep the uninstall from starting.
                _ => return Ok(None),
            };
            let is_loose = !live::is_anchored(&meta);
            // The garbage collector takes a while to learn of a new custom kind.
            let proves_nothing = !is_built_in(group)
                || (may_be_writing && fields::is_written_since(&meta, self.owner_meta));
            let is_ours = Holder::of(&meta).inventory() == Some(self.owner());
            Ok((is_ours && !is_kept(&meta) && (is_loose || !proves_nothing)).then_some(is_loose))
        });
        // It cuts all of them loose. One alone may have been restored or edited by hand.
        let looks: Result<Vec<_>, _> = concurrently(looks).await.into_iter().collect();
        Ok(looks?.into_iter().flatten().min())
    }

    /// Removes the chosen objects step by step. A step starts once the one before is gone. The data
    /// that hangs on any of them is seen to first.
    pub(super) async fn remove(
        &self,
        chosen: impl Fn(&Entry) -> bool,
        pass: &mut Pass<'_>,
    ) -> Outcome {
        let step_of = Entry::teardown_step;
        let mut entries: Vec<_> = pass
            .inventory
            .entries()
            .filter(|entry| chosen(entry))
            .cloned()
            .collect();
        entries.sort_by_cached_key(step_of);
        let shielded = match Box::pin(self.note_data(&entries, pass.inventory)).await {
            Ok(endangered) if endangered.is_news => return Outcome::Checkpoint,
            Ok(endangered) => self.shield(&endangered).await,
            Err(error) => Err(error),
        };
        if let Err(error) = shielded {
            return error
                .obstacle("spare the claims of what is to be deleted")
                .into();
        }

        let mut obstacles = Vec::new();
        let mut rest = entries.as_slice();
        while obstacles.is_empty()
            && let Some(first) = rest.first()
        {
            let step;
            (step, rest) =
                rest.split_at(rest.partition_point(|entry| step_of(entry) == step_of(first)));
            let inventory = &*pass.inventory;
            let results =
                concurrently(step.iter().map(|entry| self.remove_one(entry, inventory))).await;
            for (entry, result) in step.iter().zip(results) {
                let id = entry.address.id.clone();
                match &result {
                    Ok(_) => pass.inventory.remove(&id),
                    Err(obstacle) => {
                        obstacles.push(obstacle.clone());
                        let state = match obstacle.cause {
                            Cause::Terminating => State::Terminating,
                            Cause::Transient => State::InProgress,
                            _ => State::Failed,
                        };
                        pass.events.push(Event::Waited {
                            id: id.clone(),
                            health: Health::new(state, &obstacle.message),
                        });
                    }
                }
                pass.events.push(Event::Pruned { id, result });
            }
        }
        obstacles.into()
    }

    async fn remove_one(
        &self,
        entry: &Entry,
        inventory: &Inventory,
    ) -> Result<PruneResult, Obstacle> {
        let id = &entry.address.id;
        let was_shielded = entry.shielded && Box::pin(self.unshield(&entry.address)).await?;
        for attempt in 1.. {
            match Box::pin(self.try_remove(entry, inventory)).await {
                Ok(Some(PruneResult::Forgotten)) if was_shielded => {
                    return Ok(PruneResult::Spared(DEPENDENT_DATA.into()));
                }
                Ok(Some(fate)) => return Ok(fate),
                Ok(None) => break,
                Err(error) if error.is_race() && attempt < ATTEMPTS => {}
                Err(error)
                    if error.is_webhook_down()
                        && self.deletion == Deletion::Orphan
                        && is_loose(entry) =>
                {
                    return Ok(PruneResult::Spared(format!(
                        "everything is orphaned, but it keeps its marks: {error}"
                    )));
                }
                Err(error) => return Err(error.obstacle(format_args!("delete {id}"))),
            }
        }
        // The watch says when it has gone, unless it went before the watch began.
        self.cluster.watches.of(&entry.address, self.owner()).await;
        match self.read(&entry.address).await {
            Ok(None) => Ok(PruneResult::Deleted),
            Ok(Some((_, object))) => {
                let mut obstacle = Obstacle::terminating(id);
                if let Some(finalizers) = &object.metadata.finalizers {
                    obstacle.message += &format!(" (finalizers: {})", finalizers.join(", "));
                }
                Err(obstacle)
            }
            Err(_) => Err(Obstacle::terminating(id)),
        }
    }

    /// `None` while the object is terminating.
    async fn try_remove(
        &self,
        entry: &Entry,
        inventory: &Inventory,
    ) -> Result<Option<PruneResult>, client::Error> {
        let Some((address, object)) = self.locate(&entry.address).await? else {
            return Ok(Some(PruneResult::Forgotten));
        };
        let (live, meta) = (Live::of(&address.id, &object), &object.metadata);
        if self.holder(&live, entry).inventory() != Some(self.owner()) {
            // Whoever took it may have left our reference, and the garbage collector would act on that.
            let references = meta.owner_references.iter().flatten();
            let (ours, others): (Vec<_>, Vec<_>) =
                references.partition(|reference| reference.uid == self.marks.owner.uid);
            if !ours.is_empty() {
                let patch = json!({"metadata": {"resourceVersion": meta.resource_version, "ownerReferences": others}});
                self.releaser().merge(&address.path(), &patch).await?;
            }
            return Ok(Some(PruneResult::Forgotten));
        }
        if live.terminating {
            let awaited =
                self.deletion != Deletion::Orphan && removal(meta) == Removal::Terminating;
            return Ok((!awaited).then_some(PruneResult::Deleted));
        }
        if let Some(reason) = self
            .reason_to_spare(entry, &object, inventory, &BTreeSet::new())
            .await?
        {
            let mut patch = self.marks.release(&address.id.group, meta, entry.keep);
            if let Some(claim) = &entry.needed_by {
                patch["metadata"]["annotations"][NEEDED_BY] = claim.as_str().into();
            }
            self.releaser().merge(&address.path(), &patch).await?;
            return Ok(Some(PruneResult::Spared(reason)));
        }
        Ok(
            (self.delete(&address, meta, "Background").await? == Removal::Gone)
                .then_some(PruneResult::Deleted),
        )
    }

    /// Reads an object in whichever version its kind is now served.
    pub(super) async fn locate(
        &self,
        address: &Address,
    ) -> Result<Option<(Address, Object)>, client::Error> {
        let mut address = address.clone();
        let mut found = self.read(&address).await;
        if matches!(found, Err(client::Error::NotServed)) {
            let (kinds, id) = (self.cluster.discovery.fresh().await?, &address.id);
            match kinds.preferred(&id.group, &id.kind) {
                Some(resource) if resource.version != address.version => {
                    address = resource.address(&id.namespace, &id.name);
                    found = self.read(&address).await;
                }
                // Nothing is known of a group whose server is down.
                None if !kinds.stale_groups().contains(&id.group) => return Ok(None),
                _ => {}
            }
        }
        Ok(found?.map(|(_, object)| (address, object)))
    }

    /// Deletes an object unless it has changed since `meta` was read.
    pub(super) async fn delete(
        &self,
        address: &Address,
        meta: &ObjectMeta,
        propagation: &str,
    ) -> Result<Removal, client::Error> {
        let preconditions = json!({"uid": meta.uid, "resourceVersion": meta.resource_version});
        let options = json!({"propagationPolicy": propagation, "preconditions": preconditions});
        Ok(match self.writer.delete(&address.path(), &options).await? {
            Some(reply) => removal(&reply.parse::<MetadataOnly>()?.metadata),
            None => Removal::Gone,
        })
    }
}

/// Whether the object outlives its owner with no help from us.
fn is_loose(entry: &Entry) -> bool {
    entry.written.is_some_and(|written| !written.anchored)
}

/// A claim or volume that only waits for its last user needs nothing more of ours.
fn removal(meta: &ObjectMeta) -> Removal {
    let finalizers = meta.finalizers.as_deref().unwrap_or_default();
    let in_use = matches!(finalizers, [only] if only == "kubernetes.io/pvc-protection" || only == "kubernetes.io/pv-protection");
    if meta.deletion_timestamp.is_none() || in_use {
        Removal::Gone
    } else {
        Removal::Terminating
    }
}

/// Whether a post-delete hook may need the object.
fn may_serve_hooks(entry: &Entry) -> bool {
    let id = &entry.address.id;
    id.is_namespace() || (entry.hook && matches!(Rank::of(id), Rank::Config | Rank::Bindings))
}
