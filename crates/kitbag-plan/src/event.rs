//! What a pass did, in order, and what stopped it.

use std::fmt;

use crate::health::Health;
use crate::id::ObjectId;
use crate::inventory::Action;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// A plan has passed its checks.
    Planned {
        objects: usize,
    },
    InventoryAdded {
        objects: usize,
    },
    Applied {
        id: ObjectId,
        result: Result<Action, Obstacle>,
    },
    /// An object that had drifted is as it should be again.
    Repaired {
        id: ObjectId,
        action: Action,
    },
    Waited {
        id: ObjectId,
        health: Health,
    },
    Pruned {
        id: ObjectId,
        result: Result<PruneResult, Obstacle>,
    },
    InventorySet {
        objects: usize,
    },
}

/// How an object left the inventory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PruneResult {
    Deleted,
    /// It was gone already, or is not ours.
    Forgotten,
    /// It was released, for this reason.
    Spared(String),
}

/// Why a pass got no further.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub cause: Cause,
    /// Names the object, and holds no Secret's data.
    pub message: String,
}

/// In rising order of how much a person should hear of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// An object is not healthy yet.
    NotHealthy,
    /// An object is on its way out.
    Terminating,
    HookRunning,
    /// A request failed, and may succeed when repeated.
    Transient,
    WebhookDown,
    /// An object's health is `Failed`.
    Unhealthy,
    HookFailed,
    /// A request failed, and will until something is changed.
    Refused,
    UnsafeCrd,
    Conflict,
}

impl Cause {
    /// Whether waiting is unlikely to help.
    pub fn is_failure(self) -> bool {
        self >= Self::Unhealthy
    }
}

impl Obstacle {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self {
            cause,
            message: message.into(),
        }
    }

    pub fn hook_running(hook: impl fmt::Display, health: &Health) -> Self {
        let state = &health.message;
        let message = format!("waiting for {hook}: {state} (deleting it ends the wait)");
        Self::new(Cause::HookRunning, message)
    }

    pub fn terminating(id: &ObjectId) -> Self {
        Self::new(
            Cause::Terminating,
            format!("waiting for {id} to be deleted"),
        )
    }
}
