//! What ends a reconcile early. A refused rollout is no error; it is a `Blocker` in the status.

use kitbag_lifecycle::RENDER_REQUESTED_AT;

use crate::store::secrets;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] secrets::Error),
    #[error(
        "{0}; restore it, or give the annotation {RENDER_REQUESTED_AT} a new value to render anew"
    )]
    Lost(String),
    #[error(transparent)]
    Request(#[from] kitbag_client::Error),
    #[error("it has moved to another shard or been deleted, and the watch has yet to show that")]
    Outdated,
}
