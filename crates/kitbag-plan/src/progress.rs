//! The stored progress of a rollout or an uninstall, from which it resumes after a restart.

use serde::{Deserialize, Serialize};

use crate::{Desired, HookEvent, ObjectId, Plan};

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

    /// The hook events before and after the operation.
    pub fn hook_events(self) -> [HookEvent; 2] {
        match self {
            Self::Install => [HookEvent::PreInstall, HookEvent::PostInstall],
            Self::Upgrade => [HookEvent::PreUpgrade, HookEvent::PostUpgrade],
            Self::Rollback => [HookEvent::PreRollback, HookEvent::PostRollback],
        }
    }
}

/// The stage that a rollout is in. It passes `Health` twice: before its post-hooks, where it waits
/// only if asked to, and after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    PreHooks,
    Apply,
    Health,
    PostHooks,
    Prune,
    Done,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub operation: Operation,
    pub stage: Stage,
    pub hooks: HookRun,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub post_hooks_done: bool,
    /// The post-install Jobs and Pods that have succeeded, or `None` once all of them have. An
    /// upgrade that interrupts the install runs the remaining ones with its own post-hooks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub install_hooks_done: Option<Vec<ObjectId>>,
}

impl Rollout {
    /// Starts a rollout that follows or interrupts `earlier`. `run` must differ from that of every
    /// earlier rollout or uninstall of these objects.
    pub fn new(plan: &Plan, operation: Operation, run: String, earlier: Option<&Self>) -> Self {
        let has_post_install = plan.hooks_at(HookEvent::PostInstall).next().is_some();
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
                Operation::Install => has_post_install.then(Vec::new),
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookRun {
    pub name: String,
    /// How many hooks of the current event have succeeded.
    pub done: usize,
    /// The Jobs and Pods among those hooks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub succeeded: Vec<ObjectId>,
    /// Why the next hook failed, if it did.
    pub failure: Option<String>,
    /// Whether the next hook's Job or Pod has been created. It must not be created again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub started: bool,
    /// Whether a Job or Pod has started whose writes a repair could still undo.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_have_written: bool,
}

impl HookRun {
    pub fn new(name: String) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    /// Restarts the hooks of the current event if one of them has failed. Returns whether one had.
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

impl Plan {
    /// The hooks that run before and after an operation, in order.
    pub fn hooks_around(&self, operation: Operation) -> impl Iterator<Item = &Desired> {
        let [before, after] = operation.hook_events();
        self.hooks_at(before).chain(self.hooks_at(after))
    }

    /// The identities of the hooks that run before and after an operation, in order.
    pub fn hooks_of(&self, operation: Operation) -> Vec<ObjectId> {
        Vec::from_iter(self.hooks_around(operation).map(|it| it.id().clone()))
    }

    /// The hooks that run after a rollout's objects, including those that an install still owes.
    pub fn post_hooks(&self, rollout: &Rollout) -> Vec<&Desired> {
        let [_, after] = rollout.operation.hook_events();
        let runs = |object: &&Desired| {
            let runs_at = |event| object.hook.iter().any(|it| it.events.contains(&event));
            let is_owed =
                |done: &Vec<_>| runs_at(HookEvent::PostInstall) && !done.contains(object.id());
            runs_at(after) || rollout.install_hooks_done.as_ref().is_some_and(is_owed)
        };
        self.hooks.iter().filter(runs).collect()
    }
}
