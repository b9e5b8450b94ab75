//! When hooks run, when their objects are deleted, and whether the Pod of one is making progress.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::items;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

/// The kubelet's reasons for a container that it has failed to start.
const START_FAILURES: [&str; 7] = [
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];

#[derive(Debug, PartialEq)]
pub enum PodProgress {
    Runs,
    Stuck,
    /// Nothing runs yet, and the status names no fault.
    Waits,
}

/// Judges a Pod. `template` is its spec as its Job has it, or null for a Pod without a Job.
/// Injected containers and sidecars do not count as the hook's work.
pub fn pod_progress(pod: &Value, template: &Value) -> PodProgress {
    let spec = Some(template).filter(|it| !it.is_null());
    let (status, spec) = (&pod["status"], spec.unwrap_or(&pod["spec"]));
    let list = |field: &str| items(&status[field]);
    let containers = || list("initContainerStatuses").chain(list("containerStatuses"));
    let works = |container: &Value| {
        let mut own = items(&spec["initContainers"]).chain(items(&spec["containers"]));
        container["state"]["running"].is_object()
            && own.any(|it| it["name"] == container["name"] && it["restartPolicy"] != "Always")
    };
    let has_failed = |container: &Value| {
        let reason = container["state"]["waiting"]["reason"].as_str();
        reason.is_some_and(|reason| START_FAILURES.contains(&reason))
    };
    let is_unschedulable = list("conditions").any(|it| it["reason"] == "Unschedulable");
    if containers().any(works) {
        PodProgress::Runs
    } else if containers().any(has_failed) || is_unschedulable {
        PodProgress::Stuck
    } else if status["phase"] == "Pending" {
        PodProgress::Waits
    } else {
        PodProgress::Runs
    }
}

/// Whether a Pod of a deleted Job still runs and will be stopped. An orphaned Pod does not count,
/// because nothing stops it and the wait would never end.
pub fn is_stopping(pod: &Value, now: Timestamp) -> bool {
    let deadline = pod["metadata"]["deletionTimestamp"].as_str();
    let deadline = deadline.and_then(|text| text.parse::<Timestamp>().ok());
    pod["status"]["phase"] == "Running"
        && pod["metadata"]["ownerReferences"].is_array()
        && deadline.is_none_or(|deadline| now < deadline)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::PodProgress::{Runs, Stuck, Waits};
    use super::*;

    #[test]
    fn a_pod_is_stuck_only_if_no_container_runs_and_one_cannot_start() {
        let waiting = |reason| json!([{"state": {"waiting": {"reason": reason}}}]);
        let running = |name| json!([{"name": name, "state": {"running": {}}}]);
        let template = json!({"initContainers": [{"name": "init"}, {"name": "sidecar", "restartPolicy": "Always"}]});
        let beside = |name| json!({"phase": "Pending", "initContainerStatuses": running(name), "containerStatuses": waiting("ErrImagePull")});
        let unschedulable =
            json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
        for (status, expected) in [
            (
                json!({"phase": "Pending", "containerStatuses": waiting("ImagePullBackOff")}),
                Stuck,
            ),
            (
                json!({"phase": "Pending", "conditions": unschedulable}),
                Stuck,
            ),
            (
                json!({"phase": "Pending", "containerStatuses": waiting("ContainerCreating")}),
                Waits,
            ),
            (beside("init"), Runs),
            (beside("sidecar"), Stuck),
            (beside("injected"), Stuck),
            (
                json!({"phase": "Running", "containerStatuses": waiting("CrashLoopBackOff")}),
                Runs,
            ),
            (json!({"phase": "Unknown"}), Runs),
        ] {
            assert_eq!(
                pod_progress(&json!({"status": status}), &template),
                expected,
                "{status}"
            );
        }
    }

    #[test]
    fn a_pod_is_waited_for_until_its_grace_period_ends() {
        let now = "2026-01-01T00:00:10Z".parse().unwrap();
        let owned =
            |deadline: Option<&str>| json!({"ownerReferences": [], "deletionTimestamp": deadline});
        for (phase, metadata, expected) in [
            ("Running", owned(None), true),
            ("Running", owned(Some("2026-01-01T00:00:11Z")), true),
            ("Running", owned(Some("2026-01-01T00:00:10Z")), false),
            ("Running", json!({}), false),
            ("Failed", owned(None), false),
        ] {
            let pod = json!({"metadata": metadata, "status": {"phase": phase}});
            assert_eq!(is_stopping(&pod, now), expected, "{pod}");
        }
    }
}
