//! Whether a hook stands in the way of a newer spec, a rollback or an uninstall.
//!
//! A migration that is killed half-way, or run twice at once, can ruin a database. So a hook is
//! waited for, unless the cluster shows that none of its containers runs or is about to.

use std::fmt;

use serde_json::Value;

use super::client;
use super::engine::Engine;
use super::event::Obstacle;
use super::id::{Address, escape};
use super::inventory::Inventory;
use super::live::{Live, Object};
use super::progress::Rollout;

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

/// The Job or Pod of a hook that has not ended, and whose pod cannot start.
pub struct StuckHook(Address, Box<Object>);

impl fmt::Display for StuckHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hook {}", self.0.id)
    }
}

impl Engine<'_> {
    /// `Err` is the hook to wait for. A stuck one is to be deleted before anything else starts, or
    /// it might yet run beside that.
    pub async fn await_hook(
        &self,
        rollout: &Rollout,
        inventory: &Inventory,
    ) -> Result<Option<StuckHook>, Obstacle> {
        let tasks = (inventory.entries())
            .filter(|entry| rollout.is_at_hooks() && entry.hook && entry.address.id.is_task());
        for entry in tasks {
            let (address, id) = (&entry.address, &entry.address.id);
            let unread = |error| Obstacle::request(format_args!("read {id}"), &error);
            self.cluster.watches.of(address, self.owner()).await;
            // The watch may not show a Job whose create lost its reply, so the server is asked.
            let Some((reply, object)) = self.read(address).await.map_err(unread)? else {
                continue;
            };
            let live = Live::of(id, &object);
            let run = live
                .hook_run
                .as_deref()
                .and_then(|run| run.rsplit_once('-'));
            if run.is_none_or(|(run, _)| run != rollout.hooks.name)
                || live.health.ending().is_some()
            {
                continue;
            }
            let task = reply.parse().map_err(unread)?;
            if self.cannot_start(address, &task).await.map_err(unread)? {
                return Ok(Some(StuckHook(address.clone(), Box::new(object))));
            }
            let health = self.health(id, &live).await;
            return Err(Obstacle::hook_running(format_args!("hook {id}"), &health));
        }
        Ok(None)
    }

    pub async fn delete_hook(&self, StuckHook(address, object): StuckHook) -> Result<(), Obstacle> {
        let deleted = self.delete(&address, &object.metadata, "Background").await;
        let what = format!("delete {}", address.id);
        deleted
            .map(drop)
            .map_err(|error| Obstacle::request(what, &error))
    }

    async fn cannot_start(&self, address: &Address, task: &Value) -> Result<bool, client::Error> {
        let namespace = &address.id.namespace;
        let mut pods = vec![task.clone()];
        if address.id.kind == "Job" {
            let uid = &task["metadata"]["uid"];
            let mut selector = Vec::new();
            for (key, value) in task["spec"]["selector"]["matchLabels"]
                .as_object()
                .into_iter()
                .flatten()
            {
                selector.push(format!("{key}={}", value.as_str().unwrap_or_default()));
            }
            let query = format!("labelSelector={}", escape(&selector.join(",")));
            pods = self.find("Pod", namespace, &query).await?;
            pods.retain(|pod| {
                !matches!(
                    pod["status"]["phase"].as_str(),
                    Some("Succeeded" | "Failed")
                )
            });
            if pods.is_empty() {
                // Admission or a quota may refuse the pod, which only an Event tells.
                let is_idle = task["status"]["active"].as_u64().unwrap_or(0) == 0;
                return Ok(task["spec"]["suspend"] == true
                    || (is_idle && self.has_warning(namespace, uid).await?));
            }
        }
        for pod in &pods {
            let is_stuck = match progress_of(pod) {
                PodProgress::Runs => false,
                PodProgress::Stuck => true,
                // A volume that cannot be mounted shows only in an Event.
                PodProgress::Waits => self.has_warning(namespace, &pod["metadata"]["uid"]).await?,
            };
            if !is_stuck {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn has_warning(&self, namespace: &str, uid: &Value) -> Result<bool, client::Error> {
        let uid = uid.as_str().unwrap_or_default();
        let selector = format!("type=Warning,involvedObject.uid={uid}");
        let query = format!("fieldSelector={}", escape(&selector));
        Ok(!self.find("Event", namespace, &query).await?.is_empty())
    }

    async fn find(
        &self,
        kind: &str,
        namespace: &str,
        query: &str,
    ) -> Result<Vec<Value>, client::Error> {
        let collection = Address::core(kind, namespace, "").collection();
        let reply = self
            .cluster
            .client
            .get(&format!("{collection}?{query}"))
            .await?;
        let page = reply.map(|reply| reply.parse::<client::Page<Value>>());
        Ok(page
            .transpose()?
            .map(|page| page.into_parts().0)
            .unwrap_or_default())
    }
}

#[derive(Debug, PartialEq)]
enum PodProgress {
    Runs,
    Stuck,
    /// Nothing runs yet, and its status names no fault.
    Waits,
}

fn progress_of(pod: &Value) -> PodProgress {
    let status = &pod["status"];
    let list = |field: &str| status[field].as_array().into_iter().flatten();
    let states =
        || (list("initContainerStatuses").chain(list("containerStatuses"))).map(|it| &it["state"]);
    let has_failed = |state: &Value| {
        (state["waiting"]["reason"].as_str()).is_some_and(|reason| START_FAILURES.contains(&reason))
    };
    if states().any(|state| state["running"].is_object()) {
        PodProgress::Runs
    } else if states().any(has_failed)
        || list("conditions").any(|it| it["reason"] == "Unschedulable")
    {
        PodProgress::Stuck
    } else if status["phase"] == "Pending" {
        PodProgress::Waits
    } else {
        PodProgress::Runs
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::PodProgress::{Runs, Stuck, Waits};
    use super::*;

    #[test]
    fn a_pod_is_stuck_only_if_no_container_runs_and_one_cannot_start() {
        let waiting = |reason| json!([{"state": {"waiting": {"reason": reason}}}]);
        let running = json!([{"state": {"running": {}}}]);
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
            (
                json!({"phase": "Pending", "initContainerStatuses": running, "containerStatuses": waiting("ErrImagePull")}),
                Runs,
            ),
            (
                json!({"phase": "Running", "containerStatuses": waiting("CrashLoopBackOff")}),
                Runs,
            ),
            (json!({"phase": "Unknown"}), Runs),
        ] {
            assert_eq!(
                progress_of(&json!({"status": status})),
                expected,
                "{status}"
            );
        }
    }
}
