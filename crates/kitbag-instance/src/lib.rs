//! Reconciles one installation: it observes the cluster, asks `kitbag-lifecycle` what to do, and acts.
//!
//! A reconcile may be cancelled or repeated at any point, because each step saves the record before
//! the writes that depend on it. [`Preview`] takes the same decisions for `kitbag diff`, and writes
//! nothing. Start reading at `run.rs`.

mod act;
mod cache;
mod config;
pub mod crd_removal;
mod engine;
mod host;
mod observe;
mod prepare;
mod preview;
mod reconcile;
mod remote;
pub mod resource;
mod run;
mod store;

pub use cache::{DeletionSigns, InstanceCache};
pub use engine::scope;
pub use host::Host;
pub use prepare::render::{Call, Output, Renderer};
pub use preview::{Preview, PreviewInput, PreviewResult};
pub use remote::remote_of;
pub use run::reconcile;
pub use store::secrets::{Error as StoreError, Storage};
pub use store::values::StoredValues;
