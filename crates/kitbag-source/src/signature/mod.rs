//! Checks cosign's key signatures over an image's digest.
//!
//! The check is written here because the sigstore crate describes itself as experimental, and
//! signatures by key need little of it. Keyless signatures are not supported.

mod claim;
mod keys;
pub mod search;

pub use keys::Keys;
