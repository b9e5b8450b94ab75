//! Stands in for the kubelet and the workload controllers, by writing the status that they would.

use serde_json::{Value, json};

use super::api::{self, MERGE};
use super::world::WORLD;

const KINDS: [(&str, &str); 5] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("v1", "PersistentVolumeClaim"),
];
const TIME: &str = "2026-01-01T00:00:00Z";

/// The status of a workload that runs well, or of a Job that has succeeded.
pub fn healthy(kind: &str, live: &Value) -> Value {
    let (generation, count) = (
        &live["metadata"]["generation"],
        live["spec"]["replicas"].as_i64().unwrap_or(1),
    );
    let holds = |kind: &str| json!({"type": kind, "status": "True"});
    match kind {
        "PersistentVolumeClaim" => json!({"phase": "Bound"}),
        "Job" => {
            json!({"startTime": TIME, "completionTime": TIME, "succeeded": 1, "conditions": [holds("SuccessCriteriaMet"), holds("Complete")]})
        }
        "DaemonSet" => json!({
            "observedGeneration": generation, "desiredNumberScheduled": 1, "currentNumberScheduled": 1,
            "updatedNumberScheduled": 1, "numberAvailable": 1, "numberReady": 1,
        }),
        _ => json!({
            "observedGeneration": generation, "replicas": count, "updatedReplicas": count,
            "readyReplicas": count, "availableReplicas": count, "currentReplicas": count,
        }),
    }
}

pub fn failed_job() -> Value {
    let holds =
        |kind: &str| json!({"type": kind, "status": "True", "reason": "BackoffLimitExceeded"});
    json!({"startTime": TIME, "failed": 1, "conditions": [holds("FailureTarget"), holds("Failed")]})
}

/// Makes healthy all that an instance has installed and that has not been looked at yet.
pub fn tend(instance: &str) {
    for (version, kind) in KINDS {
        let shape = json!({"apiVersion": version, "kind": kind});
        let everywhere = api::collection(&shape, "")
            .replace("/namespaces/", "")
            .replacen("//", "/", 1);
        for live in WORLD.api.list(&format!(
            "{everywhere}?labelSelector=core.rukpak.io/owner-name={instance}"
        )) {
            let status = healthy(kind, &live);
            let is_done = match kind {
                "Job" => !live["status"]["conditions"].is_null(),
                "PersistentVolumeClaim" => live["status"]["phase"] == "Bound",
                _ => live["status"]["observedGeneration"] == status["observedGeneration"],
            };
            if !is_done {
                let collection =
                    api::collection(&shape, live["metadata"]["namespace"].as_str().unwrap());
                let path = format!(
                    "{collection}/{}/status?fieldManager=kubelet",
                    api::name(&live)
                );
                // It may have been deleted since the list.
                WORLD
                    .api
                    .send("PATCH", &path, MERGE, &json!({"status": status}))
                    .ok();
            }
        }
    }
}
