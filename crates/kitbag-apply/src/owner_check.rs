//! Asks the server, at most once a pass, whether the owner is still as its watch last showed it.
//!
//! The owner's watch may lag behind those of its objects. What looks like drift may then be the
//! work of the garbage collector, or of the shard that the owner has moved to, and must not be
//! undone.

use std::sync::Arc;

use kitbag_client::{Client, MetadataOnly};
use kitbag_plan::{Cause, Obstacle, OwnerMetadata, shard_of};
use kube::api::ObjectMeta;
use tokio::sync::OnceCell;

use crate::requests::failed;

/// The check of one pass. Clones share its answer.
#[derive(Clone)]
pub struct OwnerCheck {
    owner_path: String,
    is_outdated: Arc<OnceCell<bool>>,
}

impl OwnerCheck {
    pub fn new(owner_path: String) -> Self {
        Self {
            owner_path,
            is_outdated: Arc::default(),
        }
    }

    /// Whether the check has stopped a repair. The pass's findings are then not worth storing.
    pub fn has_failed(&self) -> bool {
        self.is_outdated.get() == Some(&true)
    }

    /// Fails if the owner has been replaced, moved or deleted since it was `seen`.
    pub(crate) async fn run(
        &self,
        client: &Client,
        OwnerMetadata { owner, .. }: &OwnerMetadata,
        seen: &ObjectMeta,
    ) -> Result<(), Obstacle> {
        let what = format!("{} {}", owner.kind, owner.name);
        let ask = async || {
            let fresh = client.get_as::<MetadataOnly>(&self.owner_path).await;
            fresh.map(|it| it.is_none_or(|it| compared(&it.metadata) != compared(seen)))
        };
        let is_outdated = self.is_outdated.get_or_try_init(ask).await;
        if *is_outdated.map_err(failed("read", &what))? {
            return Err(Obstacle::new(Cause::Transient, what + " has changed"));
        }
        Ok(())
    }
}

fn compared(owner: &ObjectMeta) -> (Option<&str>, Option<&str>, bool) {
    let is_deleting = owner.deletion_timestamp.is_some();
    (owner.uid.as_deref(), shard_of(owner), is_deleting)
}
