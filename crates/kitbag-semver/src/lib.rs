//! Versions and ranges as Masterminds/semver reads them, which is looser than the specification.
//!
//! The host and the charts' `semverCompare` share this reader, so a range means what it does to Helm.

mod constraints;
mod error;
mod version;

pub use constraints::Constraints;
pub use error::Error;
pub use version::{Version, compare_prereleases};
