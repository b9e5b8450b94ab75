//! Asks the server, once a pass, whether the owner is still as its watch last showed it.
//!
//! The watch of an owner may lag behind those of its objects. What looks like drift may then be the
//! work of the shard that it has moved to, or of the garbage collector, and must not be undone.

use std::sync::Arc;

use kube::api::ObjectMeta;
use tokio::sync::OnceCell;

use crate::engine::Engine;
use kitbag_client::client::{Error, MetadataOnly};
use kitbag_plan::event::{Cause, Obstacle};
use kitbag_plan::ownership::shard_of;

/// Its clones share the answer.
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

    /// Whether it has stopped a repair. Nothing that the pass has found is then worth storing.
    pub fn has_failed(&self) -> bool {
        self.is_outdated.get() == Some(&true)
    }
}

impl Engine<'_> {
    pub(super) async fn pass_fence(&self) -> Result<(), Obstacle> {
        let ask = async || {
            let reply = self
                .cluster
                .client
                .get(&self.owner_check.owner_path)
                .await?;
            let fresh = reply
                .map(|reply| reply.parse::<MetadataOnly>())
                .transpose()?;
            let is_same =
                |fresh: MetadataOnly| standing(&fresh.metadata) == standing(self.owner_meta);
            Ok::<_, Error>(!fresh.is_some_and(is_same))
        };
        let owner = &self.marks.owner;
        let what = format!("{} {}", owner.kind, owner.name);
        match self.owner_check.is_outdated.get_or_try_init(ask).await {
            Ok(false) => Ok(()),
            Ok(true) => Err(Obstacle::new(
                Cause::Transient,
                format!("{what} has changed"),
            )),
            Err(error) => Err(error.obstacle(format_args!("read {what}"))),
        }
    }
}

fn standing(owner: &ObjectMeta) -> (Option<&str>, Option<&str>, bool) {
    let is_deleting = owner.deletion_timestamp.is_some();
    (owner.uid.as_deref(), shard_of(owner), is_deleting)
}
