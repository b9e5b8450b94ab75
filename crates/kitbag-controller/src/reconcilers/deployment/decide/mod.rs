//! Every decision about a deployment, as pure functions that have no client and no clock.

pub mod bundles;
pub mod deletion;
pub mod instance;
mod observation;
pub mod query;
pub mod status;
mod step;
#[cfg(test)]
mod tests;
pub mod version;
mod withdrawn_version;

pub use self::observation::Observation;
pub use self::step::Step;
