//! Reads, changes and waits for an installation through the API server.

pub mod api;
mod handle;
pub mod owning_deployment;
mod probe;
pub mod wait;

pub use self::handle::{Existing, Installation};
