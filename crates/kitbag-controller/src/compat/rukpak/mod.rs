//! Everything that the controller does only for clusters and manifests that come from rukpak.

pub mod cluster;
mod search;
pub mod spec;
pub mod takeover;
