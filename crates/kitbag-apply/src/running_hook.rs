//! Whether a hook stands in the way of a newer spec, a rollback or an uninstall.
//!
//! A migration that is killed half-way, or run twice at once, can ruin a database. So a hook is
//! waited for, unless the cluster shows that none of its containers runs or is about to.

use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

use crate::engine::Engine;
use kitbag_client::client;
use kitbag_plan::event::{Cause, Event, Obstacle};
use kitbag_plan::id::{Address, ObjectId, escape};
use kitbag_plan::inventory::Inventory;
use kitbag_plan::live::{Live, Object};
use kitbag_plan::progress::Rollout;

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
        events: &mut Vec<Event>,
    ) -> Result<Option<StuckHook>, Obstacle> {
        let tasks = (inventory.entries())
            .filter(|entry| rollout.is_at_hooks() && entry.hook && entry.address.id.is_task());
        for entry in tasks {
            let (address, id) = (&entry.address, &entry.address.id);
            let unread = |error: kitbag_client::Error| error.obstacle(format_args!("read {id}"));
            self.cluster.watches.of(address, self.owner()).await;
            // The watch may not show a Job whose create lost its reply, so the server is asked.
            let Some((reply, object)) = self.read(address).await.map_err(unread)? else {
                self.await_pods_of_deleted(id).await?;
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
            let obstacle = Obstacle::hook_running(format_args!("hook {id}"), &health);
            let id = id.clone();
            events.push(Event::Waited { id, health });
            return Err(obstacle);
        }
        Ok(None)
    }

    /// The pods of a Job that has been deleted run on until their grace period ends.
    pub(super) async fn await_pods_of_deleted(&self, job: &ObjectId) -> Result<(), Obstacle> {
        if job.kind != "Job" {
            return Ok(());
        }
        let query = format!("labelSelector=job-name%3D{}", escape(&job.name));
        let pods = self.find("Pod", &job.namespace, &query).await;
        let pods = pods.map_err(|error| error.obstacle(format_args!("list the pods of {job}")))?;
        let is_stopping = |pod: &&Value| {
            let deadline = pod["metadata"]["deletionTimestamp"].as_str();
            let deadline = deadline.and_then(|text| text.parse::<Timestamp>().ok());
            // Nothing will stop one that was cut loose, so waiting for it would have no end.
            pod["status"]["phase"] == "Running"
                && pod["metadata"]["ownerReferences"].is_array()
                && deadline.is_none_or(|deadline| Timestamp::now() < deadline)
        };
        match pods.iter().find(is_stopping) {
            Some(pod) => {
                let name = pod["metadata"]["name"].as_str().unwrap_or_default();
                let message = format!("waiting for the pod {name} of the deleted {job} to stop");
                Err(Obstacle::new(Cause::Terminating, message))
            }
            None => Ok(()),
        }
    }

    pub async fn delete_hook(&self, StuckHook(address, object): StuckHook) -> Result<(), Obstacle> {
        let deleted = self.delete(&address, &object.metadata, "Background").await;
        let what = format!("delete {}", address.id);
        deleted.map(drop).map_err(|error| error.obstacle(what))
    }

    async fn cannot_start(&self, address: &Address, task: &Value) -> Result<bool, client::Error> {
        let namespace = &address.id.namespace;
        let (mut pods, template) = (vec![task.clone()], &task["spec"]["template"]["spec"]);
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
            let is_stuck = match progress_of(pod, template) {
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

/// `template` is the pod's spec as its Job has it, or null. An injected container, or a sidecar
/// among the init containers, does not do the hook's work.
fn progress_of(pod: &Value, template: &Value) -> PodProgress {
    let (status, spec) = (
        &pod["status"],
        if template.is_null() {
            &pod["spec"]
        } else {
            template
        },
    );
    let list = |field: &str| status[field].as_array().into_iter().flatten();
    let containers = || list("initContainerStatuses").chain(list("containerStatuses"));
    let states = || containers().map(|it| &it["state"]);
    let works = |container: &Value| {
        let mut own = ["initContainers", "containers"]
            .into_iter()
            .flat_map(|field| spec[field].as_array())
            .flatten();
        container["state"]["running"].is_object()
            && own.any(|it| it["name"] == container["name"] && it["restartPolicy"] != "Always")
    };
    let has_failed = |state: &Value| {
        (state["waiting"]["reason"].as_str()).is_some_and(|reason| START_FAILURES.contains(&reason))
    };
    if containers().any(works) {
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
                progress_of(&json!({"status": status}), &template),
                expected,
                "{status}"
            );
        }
    }
}
