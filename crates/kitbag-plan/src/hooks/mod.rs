//! When hooks run, and whether the Pod of one is making progress.

mod definition;
pub mod pod;

pub use self::definition::{Hook, HookEvent};
