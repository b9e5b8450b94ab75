//! Puts a list of objects on a cluster, keeps them there, and takes them away.
//!
//! A [`Draft`] becomes a [`Plan`], which is plain data. An [`Engine`] checks the plan, and then
//! moves a [`Rollout`] or an [`Uninstall`] on as far as it can without waiting. All progress is in
//! those values and the [`Inventory`], which the caller stores. Any call may be cancelled or
//! repeated, provided that the caller stores them on each [`Outcome::Checkpoint`].
//!
//! Start at `rollout.rs`.

mod autoscalers;
mod cel;
mod change;
mod client;
mod converge;
mod crd_safety;
mod dependents;
mod diff;
mod discovery;
mod engine;
mod event;
mod fence;
mod field_set;
mod fields;
mod gate;
mod generated;
mod health;
mod hook_writes;
mod hooks;
mod id;
mod inventory;
mod kinds;
mod live;
mod manifest;
mod mask;
mod names;
mod order;
mod ownership;
mod plan;
mod preflight;
mod progress;
mod recall;
mod remove;
mod replicas;
mod rollout;
mod running_hook;
mod schema;
mod secret_values;
mod shield;
mod spare;
mod transport;
mod turns;
mod watch;
mod workload;

pub use self::cel::HealthChecks;
pub use client::{Client, Error, Head};
pub use diff::{Change, Effect};
pub use engine::{ATTEMPTS, Access, Cluster, Engine, Outcome, Pass, ensure_namespace};
pub use event::{Cause, Event, Fate, Obstacle};
pub use fence::Fence;
pub use fields::MANAGER;
pub use gate::Gate;
pub use health::{Health, State};
pub use id::{Address, ObjectId};
pub use inventory::{Hash, Inventory};
pub use kinds::Kinds;
pub use live::version;
pub use mask::Mask;
pub use names::Listed;
pub use ownership::{Marks, OWNER_KIND, OWNER_NAME, SHARD, Scope, shard_of};
pub use plan::{Draft, Hook, Input, Lifecycle, Moment, Plan, PlanError};
pub use preflight::{CrdSafety, Survey};
pub use progress::{Adoption, Operation, Rollout, Stage, Uninstall};
pub use running_hook::StuckHook;
pub use secret_values::SecretValues;
pub use spare::Deletion;
pub use transport::WatchPauses;
