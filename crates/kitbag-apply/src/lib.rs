//! Puts a list of objects on a cluster, keeps them there, and takes them away.
//!
//! A [`Draft`] becomes a [`Plan`], which is plain data. An [`Engine`] checks the plan, and then
//! moves a [`Rollout`] or an [`Uninstall`] on as far as it can without waiting. All progress is in
//! those values and the [`Inventory`], which the caller stores. Any call may be cancelled or
//! repeated, provided that the caller stores them on each [`Outcome::Checkpoint`].
//!
//! Start at `rollout.rs`.

mod change;
mod converge;
mod crd_safety;
mod dependents;
mod diff;
mod engine;
mod generated;
mod hook_writes;
mod hooks;
mod owner_check;
mod preflight;
mod recall;
mod remove;
mod replicas;
mod rollout;
mod running_hook;
mod shield;
mod spare;

pub use self::diff::{Change, Effect};
pub use self::engine::{ATTEMPTS, Access, Cluster, Engine, Outcome, Pass, ensure_namespace};
pub use self::owner_check::OwnerCheck;
pub use self::preflight::{CrdSafety, ExistingObjects};
pub use self::running_hook::StuckHook;
pub use self::spare::Deletion;
