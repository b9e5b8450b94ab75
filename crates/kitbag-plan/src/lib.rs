//! Decides what to do with Kubernetes objects. Nothing here does I/O or reads a clock.
//!
//! Rendered objects become a [`Draft`] and then a [`Plan`]. The [`Inventory`] lists what has been
//! written, and a [`Rollout`] or an [`Uninstall`] says how far the work has got. The other modules
//! hold the rules that `kitbag-apply` consults before each request.
//!
//! Plans, inventories and progress are stored, so their serialised forms may gain fields with a
//! default but never change.

mod cel;
pub mod crd;
mod draft;
pub mod drift;
mod error;
mod event;
mod hash;
mod health;
pub mod hooks;
mod inventory;
mod json;
pub mod managed_fields;
pub mod object;
pub mod ownership;
mod plan;
mod progress;
pub mod retention;
mod secrets;

pub use self::draft::Draft;
pub use self::error::PlanError;
pub use self::event::{Cause, Event, Obstacle, PruneResult};
pub use self::hash::Hash;
pub use self::health::{Health, HealthChecks, State, needs_status};
pub use self::hooks::{Hook, HookEvent};
pub use self::inventory::{Action, Entry, Inventory, Written};
pub use self::managed_fields::MANAGER;
pub use self::object::desired::{Desired, Input, Lifecycle};
pub use self::object::existence_index::{ExistenceIndex, Listed};
pub use self::object::id::{Address, ObjectId};
pub use self::object::kinds::{Kinds, Resource};
pub use self::object::live::{Live, Object};
pub use self::object::metadata::{OWNER_KIND, OWNER_NAME, SHARD, shard_of, version};
pub use self::ownership::{Adoption, OwnerMetadata, Scope};
pub use self::plan::Plan;
pub use self::progress::{HookRun, Operation, Rollout, Stage, Uninstall, UninstallStage};
pub use self::retention::Deletion;
pub use self::secrets::{ExistingSecret, ExistingSecrets, Mask, SecretValues};

#[cfg(test)]
mod tests;
