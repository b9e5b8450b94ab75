pub mod handle;
pub mod owning_deployment;
pub mod wait;
