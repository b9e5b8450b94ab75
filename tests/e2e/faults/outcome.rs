//! Describes the state of an installation after a step, in a form that can be compared between
//! instances.

use std::collections::HashMap;

use kitbag_test_support::api;
use kitbag_test_support::instance::INSTANCES;
use serde_json::{Value, json};

use super::cluster::FaultCluster;
use super::proxy::Call;

/// The last bundle has a Deployment of this name, which the API server refuses.
pub const INVALID_DEPLOYMENT: &str = "unfit";

const OBJECTS: [&str; 4] = [
    "/api/v1/configmaps",
    "/api/v1/secrets",
    "/api/v1/persistentvolumeclaims",
    "/apis/batch/v1/jobs",
];

/// A case is one instance. It remembers the step in which each uid and password was first seen.
pub struct Case {
    pub name: String,
    uids: HashMap<String, usize>,
    passwords: HashMap<String, usize>,
    steps: usize,
}

/// Returns each case's outcome of the step that began at this position of the proxy's journal.
///
/// - `objects` holds the objects in its namespace. Each uid and password is replaced by the number
///   of the step that made it.
/// - `storage` lists the Secrets that hold its record and revisions.
/// - `instance` holds its finalizers and status.
/// - `effects` lists each create and delete in its namespace, each new password, and each warning.
pub fn observe(cluster: &FaultCluster, cases: &mut [Case], position: usize) -> Vec<Value> {
    cluster.proxy.wait_until_idle();
    let calls = cluster.proxy.calls(position, Call::took_effect);
    let objects: Vec<_> = OBJECTS
        .iter()
        .flat_map(|path| listed(cluster, path))
        .collect();
    let instances = cluster.api.list(INSTANCES);
    let observe = |case: &mut Case| {
        let instance = instances
            .iter()
            .find(|instance| api::name(instance) == case.name);
        case.outcome(&calls, &objects, instance.unwrap_or(&Value::Null))
    };
    cases.iter_mut().map(observe).collect()
}

/// Lists a collection. Each object is paired with its `resource/name`.
fn listed(cluster: &FaultCluster, path: &str) -> Vec<(String, Value)> {
    let (_, resource) = path.rsplit_once('/').unwrap();
    let named = |object| (format!("{resource}/{}", api::name(&object)), object);
    cluster.api.list(path).into_iter().map(named).collect()
}

impl Case {
    pub fn new(cluster: &mut FaultCluster) -> Self {
        Self {
            name: cluster.new_name(),
            uids: HashMap::new(),
            passwords: HashMap::new(),
            steps: 0,
        }
    }

    fn outcome(&mut self, calls: &[Call], all: &[(String, Value)], instance: &Value) -> Value {
        let mut outcome = json!({"objects": {}, "effects": self.effects(calls), "storage": []});
        for (key, object) in all {
            if object["metadata"]["namespace"] == self.name {
                outcome["objects"][key] = self.normalize(object.clone());
            } else if key.contains(&self.name) {
                outcome["storage"]
                    .as_array_mut()
                    .unwrap()
                    .push(key.as_str().into());
            }
        }
        let mut status = instance["status"].clone();
        // After a crash, an object that was created is found unchanged.
        for (list, field) in [("conditions", "lastTransitionTime"), ("objects", "action")] {
            let entries = status.get_mut(list).and_then(Value::as_array_mut);
            entries
                .into_iter()
                .flatten()
                .for_each(|entry| entry[field] = Value::Null);
        }
        outcome["instance"] =
            json!({"finalizers": instance["metadata"]["finalizers"], "status": status});
        self.steps += 1;
        let uid = instance["metadata"]["uid"].as_str().unwrap_or("INSTANCE");
        let text = outcome
            .to_string()
            .replace(&self.name, "NAME")
            .replace(uid, "INSTANCE");
        serde_json::from_str(&text).unwrap()
    }

    fn effects(&mut self, calls: &[Call]) -> Vec<String> {
        let mut effects = Vec::new();
        for call in calls.iter().filter(|call| call.case() == Some(&self.name)) {
            let body: Value = serde_json::from_str(&call.body).unwrap();
            if call.path.contains(&format!("/namespaces/{}/", self.name))
                && matches!(call.method.as_str(), "POST" | "DELETE")
            {
                effects.push(call.signature());
            }
            // A crash can lose any Event, so the one warning that is due is left out.
            if call.is_event()
                && body["type"] == "Warning"
                && !call.body.contains(INVALID_DEPLOYMENT)
            {
                effects.push(format!("Warning {}: {}", body["reason"], body["message"]));
            }
            if let Some(password) = body["data"]["password"].as_str()
                && !self.passwords.contains_key(password)
            {
                self.passwords.insert(password.into(), self.steps);
                effects.push("a new password".into());
            }
        }
        effects.sort();
        effects
    }

    fn normalize(&mut self, mut object: Value) -> Value {
        let metadata = object["metadata"].as_object_mut().unwrap();
        for field in ["resourceVersion", "creationTimestamp", "managedFields"] {
            metadata.remove(field);
        }
        let uid = metadata["uid"].as_str().unwrap().to_owned();
        metadata["uid"] = format!("of step {}", self.uids.entry(uid).or_insert(self.steps)).into();
        if let Some(password) = object.pointer_mut("/data/password") {
            *password = format!("of step {}", self.passwords[password.as_str().unwrap()]).into();
        }
        object
    }
}

pub fn names(cases: &[Case]) -> Vec<&str> {
    cases.iter().map(|case| case.name.as_str()).collect()
}

/// Gathers differences, so that one run shows all of them.
#[derive(Default)]
pub struct Differences(Vec<String>);

impl Differences {
    pub fn compare(&mut self, about: impl std::fmt::Display, expected: &Value, found: &Value) {
        if expected != found {
            let (expected, found) = (format!("{expected:#}\n"), format!("{found:#}\n"));
            let lines = similar::TextDiff::from_lines(&expected, &found);
            self.0.push(format!("{about}:\n{}", lines.unified_diff()));
        }
    }

    #[track_caller]
    pub fn assert_none(self) {
        assert!(
            self.0.is_empty(),
            "{} differ from the baseline:\n{}",
            self.0.len(),
            self.0.join("\n")
        );
    }
}
