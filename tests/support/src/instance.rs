//! Reads, edits and waits for a BundleInstance, through the API server as a user would.

use serde_json::{Value, json};

use crate::api::MERGE;
use crate::cluster::cluster;
use crate::invariants::condition;
use crate::{eventually, kubelet};

pub const INSTANCES: &str = "/apis/core.rukpak.io/v1alpha1/bundleinstances";

pub struct Instance {
    pub name: String,
}

impl Instance {
    pub fn path(&self) -> String {
        format!("{INSTANCES}/{}", self.name)
    }

    pub fn get(&self) -> Value {
        cluster().api.get(&self.path())
    }

    pub fn status(&self) -> Value {
        self.get()["status"].take()
    }

    pub fn patch(&self, patch: Value) {
        cluster()
            .api
            .send("PATCH", &self.path(), MERGE, &patch)
            .unwrap();
    }

    pub fn set(&self, spec: Value) {
        self.patch(json!({"spec": spec}));
    }

    pub fn upgrade(&self, bundle: &str) {
        self.set(json!({"bundleName": bundle}));
    }

    pub fn annotate(&self, key: &str, value: &str) {
        self.patch(json!({"metadata": {"annotations": {key: value}}}));
    }

    /// Waits until the status describes the current spec and satisfies `fits`, and returns it.
    #[track_caller]
    pub fn wait(&self, mut fits: impl FnMut(&Value) -> bool) -> Value {
        eventually(|| {
            let mut instance = self.get();
            let status = instance["status"].take();
            let fits = fits(&status)
                && !status.is_null()
                && status["observedGeneration"] == instance["metadata"]["generation"];
            if fits {
                Ok(status)
            } else {
                Err(format!("{} has {status:#}", self.name))
            }
        })
    }

    /// Waits for a condition, and returns its message.
    #[track_caller]
    pub fn has(&self, kind: &str, holds: bool, reason: &str) -> String {
        let truth = if holds { "True" } else { "False" };
        let status = self.wait(|status| {
            condition(status, kind)["status"] == truth
                && condition(status, kind)["reason"] == reason
        });
        condition(&status, kind)["message"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn unready(&self, reason: &str) -> String {
        self.has("Ready", false, reason)
    }

    /// Waits until the message of the Ready condition contains `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> Value {
        self.wait(|status| {
            condition(status, "Ready")["message"]
                .as_str()
                .is_some_and(|message| message.contains(text))
        })
    }

    #[track_caller]
    pub fn installed(&self) {
        assert_eq!(self.has("Installed", true, "InstallationSucceeded"), "");
    }

    /// Waits for Ready. Nothing makes the instance's workloads healthy meanwhile.
    #[track_caller]
    pub fn ready(&self) -> Value {
        self.wait(|status| condition(status, "Ready")["status"] == "True")
    }

    /// Waits for Ready, and makes the instance's workloads healthy as they appear.
    #[track_caller]
    pub fn wait_ready_with_kubelet(&self) -> Value {
        self.wait(|status| {
            kubelet::make_healthy(&self.name);
            condition(status, "Ready")["status"] == "True"
        })
    }

    /// Waits for a phase and three conditions. `truths` has the first letter of the status of
    /// Available, Progressing and Degraded, as in `TFF`.
    #[track_caller]
    pub fn reaches(&self, phase: &str, truths: &str) -> Value {
        let letter = |status: &Value, kind| {
            condition(status, kind)["status"]
                .as_str()
                .and_then(|truth| truth.chars().next())
        };
        self.wait(|status| {
            let found = ["Available", "Progressing", "Degraded"]
                .into_iter()
                .filter_map(|kind| letter(status, kind));
            status["phase"] == phase && found.eq(truths.chars())
        })
    }

    pub fn delete(&self) {
        cluster()
            .api
            .send("DELETE", &self.path(), "application/json", &Value::Null)
            .unwrap();
    }

    #[track_caller]
    pub fn gone(&self) {
        eventually(|| match self.get() {
            Value::Null => Ok(()),
            instance => Err(format!(
                "{} stays, with {:#}",
                self.name, instance["status"]
            )),
        });
    }

    #[track_caller]
    pub fn uninstall(&self) {
        self.delete();
        self.gone();
    }

    /// Returns the instance's Events, each as `Type Reason: message`.
    pub fn events(&self) -> Vec<String> {
        let path = format!(
            "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={}",
            self.name
        );
        let text = |event: &Value, field: &str| event[field].as_str().unwrap().to_owned();
        let line = |event: Value| {
            format!(
                "{} {}: {}",
                text(&event, "type"),
                text(&event, "reason"),
                text(&event, "message")
            )
        };
        cluster().api.list(&path).into_iter().map(line).collect()
    }

    /// Waits for an Event that has this text.
    #[track_caller]
    pub fn event(&self, text: &str) -> String {
        eventually(|| {
            let events = self.events();
            events
                .iter()
                .find(|event| event.contains(text))
                .cloned()
                .ok_or(format!("no {text:?} in {events:#?}"))
        })
    }

    /// Returns the names of the Secrets that hold the instance's record and revisions.
    pub fn storage(&self) -> Vec<String> {
        let path = format!(
            "/api/v1/namespaces/kitbag-system/secrets?labelSelector=core.rukpak.io/instance={}",
            self.name
        );
        cluster()
            .api
            .list(&path)
            .iter()
            .map(|secret| crate::api::name(secret).into())
            .collect()
    }
}
