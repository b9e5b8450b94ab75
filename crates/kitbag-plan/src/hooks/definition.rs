//! The events at which a hook runs, and the rules for deleting its object.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HookEvent {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
}

impl HookEvent {
    /// The name in messages and in the annotation that tells one run of a hook from another.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::PreInstall => "PreInstall",
            Self::PostInstall => "PostInstall",
            Self::PreUpgrade => "PreUpgrade",
            Self::PostUpgrade => "PostUpgrade",
            Self::PreRollback => "PreRollback",
            Self::PostRollback => "PostRollback",
            Self::PreDelete => "PreDelete",
            Self::PostDelete => "PostDelete",
        }
    }

    pub const ALL: [Self; 8] = [
        Self::PreInstall,
        Self::PostInstall,
        Self::PreUpgrade,
        Self::PostUpgrade,
        Self::PreRollback,
        Self::PostRollback,
        Self::PreDelete,
        Self::PostDelete,
    ];
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    #[serde(rename = "moments")]
    pub events: Vec<HookEvent>,
    pub weight: i32,
    pub delete_before: bool,
    pub delete_on_success: bool,
    pub delete_on_failure: bool,
}
