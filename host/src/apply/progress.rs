//! How far a rollout or an uninstall has got.
//!
//! All of this is stored, so fields may be added with a default but never changed.

use serde::{Deserialize, Serialize};

use super::plan::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Install,
    Upgrade,
    Rollback,
}

impl Operation {
    /// The moments before and after.
    pub(super) fn moments(self) -> [Moment; 2] {
        match self {
            Self::Install => [Moment::PreInstall, Moment::PostInstall],
            Self::Upgrade => [Moment::PreUpgrade, Moment::PostUpgrade],
            Self::Rollback => [Moment::PreRollback, Moment::PostRollback],
        }
    }
}

/// What a rollout has yet to get past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    PreHooks,
    Apply,
    Health,
    PostHooks,
    Prune,
    Done,
}

/// A rollout's progress.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rollout {
    pub operation: Operation,
    pub stage: Stage,
    pub hooks: HookRun,
}

impl Rollout {
    /// `run` must differ from that of any earlier rollout or uninstall of these objects.
    pub fn new(operation: Operation, run: String) -> Self {
        Self {
            operation,
            stage: Stage::PreHooks,
            hooks: HookRun::new(run),
        }
    }
}

/// An uninstall's progress.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Uninstall {
    pub(super) stage: UninstallStage,
    pub hooks: HookRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum UninstallStage {
    PreHooks,
    Objects,
    PostHooks,
    Leftovers,
}

impl Uninstall {
    /// `run` must differ from that of any earlier rollout or uninstall of these objects.
    pub fn new(run: String) -> Self {
        Self {
            stage: UninstallStage::PreHooks,
            hooks: HookRun::new(run),
        }
    }
}

/// How far the hooks have got.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HookRun {
    pub(super) name: String,
    /// How many hooks of the present moment have succeeded.
    pub(super) done: usize,
    /// Why the next one did not.
    pub(super) failure: Option<String>,
}

impl HookRun {
    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            done: 0,
            failure: None,
        }
    }

    /// If a hook has failed, runs all those of its moment again. Returns whether one had.
    pub fn retry(&mut self) -> bool {
        let failed = self.failure.is_some();
        if failed {
            *self = Self::new(format!("{}r", self.name));
        }
        failed
    }
}

/// Which objects that are not ours a rollout may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Adoption {
    #[default]
    Never,
    Unowned,
    All,
}
