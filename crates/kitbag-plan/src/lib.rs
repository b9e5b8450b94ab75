//! Decides what to do with Kubernetes objects. Nothing here does I/O.

pub mod cel;
pub mod event;
pub mod field_set;
pub mod fields;
pub mod generated;
pub mod health;
pub mod id;
pub mod inventory;
pub mod kinds;
pub mod live;
pub mod manifest;
pub mod mask;
pub mod names;
pub mod order;
pub mod ownership;
pub mod plan;
pub mod progress;
pub mod scaler;
pub mod schema;
pub mod secret_values;
pub mod workload;

pub use self::cel::HealthChecks;
pub use self::event::{Cause, Event, Obstacle, PruneResult};
pub use self::fields::MANAGER;
pub use self::health::{Health, State};
pub use self::id::{Address, ObjectId};
pub use self::inventory::{Action, Entry, Hash, Inventory};
pub use self::kinds::{Kinds, Resource};
pub use self::live::version;
pub use self::mask::Mask;
pub use self::names::Listed;
pub use self::ownership::{OWNER_KIND, OWNER_NAME, OwnerMetadata, SHARD, Scope, shard_of};
pub use self::plan::{Draft, Hook, HookEvent, Input, Lifecycle, Plan, PlanError};
pub use self::progress::{Adoption, Operation, Rollout, Stage, Uninstall};
pub use self::secret_values::SecretValues;

#[cfg(test)]
mod tests;
