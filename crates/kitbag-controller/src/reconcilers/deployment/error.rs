//! The errors that end a reconcile of a deployment early.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the deployment has changed meanwhile")]
    Stale,
    #[error("{0}: {1}")]
    Request(&'static str, kitbag_client::Error),
    #[error("the instance's stored state cannot be reached for now: {0}")]
    Storage(#[from] kitbag_instance::StoreError),
    #[error("the spec does not fit a BundleInstance: {0}")]
    Spec(#[from] serde_json::Error),
    #[error("{0}")]
    Takeover(String),
}

impl Error {
    /// Whether a retry is likely to succeed, so that the status need not show the error.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Stale | Self::Storage(_) => true,
            Self::Request(_, cause) => cause.is_transient(),
            Self::Spec(_) | Self::Takeover(_) => false,
        }
    }
}

pub fn during(step: &'static str) -> impl Fn(kitbag_client::Error) -> Error {
    move |error| Error::Request(step, error)
}
