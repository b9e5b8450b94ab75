//! The SDK's readers, through their public interface.

mod kubectl;
mod manifests;
mod yaml;
