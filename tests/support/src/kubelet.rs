//! Stands in for the kubelet and the workload controllers, by writing the status that they would.

use serde_json::{Value, json};

use crate::api::{self, MERGE};
use crate::cluster::cluster;

const KINDS: [(&str, &str); 5] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("v1", "PersistentVolumeClaim"),
];
const TIME: &str = "2026-01-01T00:00:00Z";

/// Returns the status of a healthy workload, a bound PersistentVolumeClaim or a completed Job.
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

/// Gives a healthy status to each of an instance's workloads that has no current status yet.
pub fn make_healthy(instance: &str) {
    for (version, kind) in KINDS {
        let shape = json!({"apiVersion": version, "kind": kind});
        let everywhere = api::collection(&shape, "")
            .replace("/namespaces/", "")
            .replacen("//", "/", 1);
        for live in cluster().api.list(&format!(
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
                // The object may have been deleted since it was listed.
                cluster()
                    .api
                    .send("PATCH", &path, MERGE, &json!({"status": status}))
                    .ok();
            }
        }
    }
}
