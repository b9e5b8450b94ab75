//! The SDK's readers, through their public interface.

mod helm;
mod kubectl;
mod manifests;
mod shipped;
mod yaml;
