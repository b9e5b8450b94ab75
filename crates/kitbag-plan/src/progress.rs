//! How far a rollout or an uninstall has got.
//!
//! All of this is stored, so fields may be added with a default but never changed.

use crate::plan::Desired;
use serde::{Deserialize, Serialize};

use crate::id::ObjectId;
use crate::plan::{HookEvent, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Install,
    Upgrade,
    Rollback,
}

impl Operation {
    /// The name in Event reasons and condition messages.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Install => "Install",
            Self::Upgrade => "Upgrade",
            Self::Rollback => "Rollback",
        }
    }

    /// The moments before and after.
    pub fn moments(self) -> [HookEvent; 2] {
        match self {
            Self::Install => [HookEvent::PreInstall, HookEvent::PostInstall],
            Self::Upgrade => [HookEvent::PreUpgrade, HookEvent::PostUpgrade],
            Self::Rollback => [HookEvent::PreRollback, HookEvent::PostRollback],
        }
    }
}

/// What a rollout has yet to get past. It is at `Health` twice: before its post-hooks, where it
/// waits only if asked to, and after them.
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
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub operation: Operation,
    pub stage: Stage,
    pub hooks: HookRun,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub post_hooks_done: bool,
    /// Set while an install has post-hooks that have yet to succeed. An upgrade that interrupts it
    /// runs them with its own, but for these Jobs and Pods, which have succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub install_hooks_done: Option<Vec<ObjectId>>,
}

impl Rollout {
    /// `run` must differ from that of any earlier rollout or uninstall of these objects. `earlier`
    /// is the rollout that this one follows or interrupts.
    pub fn new(plan: &Plan, operation: Operation, run: String, earlier: Option<&Self>) -> Self {
        let carried = |earlier: &Self| {
            let mut done = earlier.install_hooks_done.clone()?;
            if earlier.stage == Stage::PostHooks {
                done.extend_from_slice(&earlier.hooks.succeeded);
            }
            Some(done)
        };
        Self {
            operation,
            stage: Stage::PreHooks,
            hooks: HookRun {
                may_have_written: earlier.is_some_and(|earlier| earlier.hooks.may_have_written),
                ..HookRun::new(run)
            },
            post_hooks_done: false,
            install_hooks_done: match operation {
                Operation::Install => plan
                    .hooks_at(HookEvent::PostInstall)
                    .next()
                    .map(|_| Vec::new()),
                _ => earlier.and_then(carried),
            },
        }
    }

    /// Whether post-install hooks have yet to succeed.
    pub fn owes_install_hooks(&self) -> bool {
        self.install_hooks_done.is_some()
    }

    pub fn finish_post_hooks(&mut self) {
        (self.stage, self.post_hooks_done, self.install_hooks_done) = (Stage::Health, true, None);
    }

    pub fn is_at_hooks(&self) -> bool {
        matches!(self.stage, Stage::PreHooks | Stage::PostHooks)
    }
}

/// An uninstall's progress.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Uninstall {
    pub stage: UninstallStage,
    pub hooks: HookRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UninstallStage {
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
#[serde(rename_all = "camelCase")]
pub struct HookRun {
    pub name: String,
    /// How many hooks of the present moment have succeeded.
    pub done: usize,
    /// The Jobs and Pods among them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub succeeded: Vec<ObjectId>,
    /// Why the next one did not.
    pub failure: Option<String>,
    /// The next one's Job or Pod has been created, and must not be created again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub started: bool,
    /// A Job or Pod has started, and what it may have written is not safe from a repair yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_have_written: bool,
}

impl HookRun {
    pub fn new(name: String) -> Self {
        Self {
            name,
            done: 0,
            succeeded: Vec::new(),
            failure: None,
            started: false,
            may_have_written: false,
        }
    }

    /// If a hook has failed, runs all those of its moment again. Returns whether one had.
    pub fn retry(&mut self) -> bool {
        let failed = self.failure.is_some();
        if failed {
            *self = Self {
                may_have_written: self.may_have_written,
                ..Self::new(format!("{}r", self.name))
            };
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

impl Plan {
    /// The hooks that a rollout runs, in order.
    pub fn hooks_of(&self, operation: Operation) -> Vec<ObjectId> {
        let hooks = operation
            .moments()
            .into_iter()
            .flat_map(|moment| self.hooks_at(moment));
        hooks.map(|hook| hook.id().clone()).collect()
    }
}

impl Plan {
    /// The hooks that follow a rollout's objects, each once.
    pub fn post_hooks(&self, rollout: &Rollout) -> Vec<&Desired> {
        let [_, after] = rollout.operation.moments();
        let runs = |object: &&Desired| {
            let runs_at = |moment| {
                object
                    .hook
                    .iter()
                    .any(|hook| hook.moments.contains(&moment))
            };
            let is_owed =
                |done: &Vec<_>| runs_at(HookEvent::PostInstall) && !done.contains(object.id());
            runs_at(after) || rollout.install_hooks_done.as_ref().is_some_and(is_owed)
        };
        self.hooks.iter().filter(runs).collect()
    }
}
