//! Reads, changes and waits for an installation through the API server.

pub mod api;
pub mod wait;

pub use self::api::Installation;
