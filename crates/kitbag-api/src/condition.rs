//! The one place where conditions are set.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

/// Room for every unknown kind or missing permission of a real bundle.
const MAX_MESSAGE: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionKind {
    Unpacked,
    HasValidBundle,
    Installed,
    Available,
    Progressing,
    Degraded,
    Ready,
    Healthy,
    Resolved,
}

/// Programs match on these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    UnpackPending,
    Unpacking,
    UnpackSuccessful,
    UnpackFailed,
    BundleLookupFailed,
    BundleLoadFailed,
    ProvisionerNotFound,
    ProvisionerBusy,
    Loading,
    Loaded,
    LoadFailed,
    InstallationSucceeded,
    InstallFailed,
    UpgradeFailed,
    RenderFailed,
    OwnershipConflict,
    DowngradeRefused,
    UnsafeCRDUpgrade,
    DependencyNotReady,
    HookFailed,
    Unhealthy,
    WebhookNotReady,
    RepairFailed,
    StorageFailed,
    DeletionFailed,
    Progressing,
    Suspended,
    Deleting,
    Healthy,
    NeverHealthy,
    AsExpected,
    InvalidSpec,
    ReconcileFailed,
    InstallationStatusFalse,
    Resolving,
    ResolveSucceeded,
    ResolveFailed,
    NoMatchingVersion,
    VersionMissing,
}

impl Reason {
    pub fn is_of(self, condition: &Condition) -> bool {
        condition.reason == format!("{self:?}")
    }
}

impl ConditionKind {
    pub fn find(self, conditions: &[Condition]) -> Option<&Condition> {
        let name = format!("{self:?}");
        conditions.iter().find(|condition| condition.type_ == name)
    }

    /// The condition, if it is True.
    pub fn holding(self, conditions: &[Condition]) -> Option<&Condition> {
        self.find(conditions)
            .filter(|condition| condition.status == "True")
    }
}

/// The conditions of a new status. One whose truth has not changed keeps its time, so that an
/// unchanged state gives an equal status.
pub struct Conditions {
    generation: Option<i64>,
    all: Vec<Condition>,
}

impl Conditions {
    pub fn after(previous: &[Condition], generation: Option<i64>) -> Self {
        Self {
            generation,
            all: previous.to_vec(),
        }
    }

    pub fn set(&mut self, kind: ConditionKind, holds: bool, reason: Reason, message: &str) {
        self.say(kind, holds, &format!("{reason:?}"), message);
    }

    /// For a reason that another object's condition has given.
    pub fn say(&mut self, kind: ConditionKind, holds: bool, reason: &str, message: &str) {
        let status = if holds { "True" } else { "False" };
        let same = kind
            .find(&self.all)
            .filter(|previous| previous.status == status);
        let now = || Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default());
        let condition = Condition {
            type_: format!("{kind:?}"),
            status: status.into(),
            reason: reason.into(),
            message: shorten(message, MAX_MESSAGE),
            observed_generation: self.generation,
            last_transition_time: same.map_or_else(now, |same| same.last_transition_time.clone()),
        };
        match self
            .all
            .iter_mut()
            .find(|previous| previous.type_ == condition.type_)
        {
            Some(previous) => *previous = condition,
            None => self.all.push(condition),
        }
    }

    pub fn remove(&mut self, kind: ConditionKind) {
        let name = format!("{kind:?}");
        self.all.retain(|condition| condition.type_ != name);
    }

    pub fn finish(self) -> Vec<Condition> {
        self.all
    }
}

/// One line of at most `limit` bytes that is safe to print. The middle goes, since a server
/// names the field first and the fault last.
pub fn shorten(text: &str, limit: usize) -> String {
    const GAP: &str = " ... ";
    let words = text
        .split(|c: char| c.is_control() || c == ' ')
        .filter(|word| !word.is_empty());
    let line = words.collect::<Vec<_>>().join(" ");
    if line.len() <= limit {
        return line;
    }
    let tail = limit / 4;
    let head = &line[..line.floor_char_boundary(limit - tail - GAP.len())];
    [
        head,
        GAP,
        &line[line.ceil_char_boundary(line.len() - tail)..],
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_one_printable_line_within_its_limit() {
        assert_eq!(shorten("a\n  b\u{1b}[0m", 40), "a b [0m");
        let cut = shorten(&format!("start {} end", "é".repeat(100)), 41);
        assert!(
            cut.len() <= 41 && cut.starts_with("start") && cut.ends_with("end"),
            "{cut}"
        );
    }

    #[test]
    fn the_time_moves_only_with_the_truth() {
        let set = |previous: &[Condition], holds| {
            let mut conditions = Conditions::after(previous, Some(2));
            conditions.set(ConditionKind::Ready, holds, Reason::Healthy, "");
            conditions.finish()
        };
        let mut old = set(&[], true);
        old[0].last_transition_time = Time(Timestamp::UNIX_EPOCH);
        assert_eq!(set(&old, true), old);
        assert_ne!(
            set(&old, false)[0].last_transition_time,
            old[0].last_transition_time
        );
    }
}
