//! Why a text could not be read.

/// Text that is not a version, or not a range of them.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("invalid semantic version {0:?}")]
    Version(String),
    #[error("improper constraint: {0:?}")]
    Constraint(String),
}
