//! The SDK's reader of manifests, and the YAML reader as the shipped components have it.

mod manifests;
mod shipped;
