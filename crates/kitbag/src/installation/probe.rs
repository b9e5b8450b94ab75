//! Finds out whether a controller is running, by creating a Bundle and waiting for its status.
//!
//! Nothing simpler works: a controller writes nothing while it renders, and has no Lease without
//! `--leader-elect`. But it gives a new Bundle a status at once, and pulls nothing if the Bundle's
//! class is unknown.

use std::time::Duration;

use serde_json::{Value, json};

use super::api::{self, BUNDLES, INSTALLED_FOR};
use super::handle::Installation;

const TIMEOUT: Duration = Duration::from_secs(12);

pub async fn is_controller_running(installation: &Installation) -> bool {
    let probe = api::object(
        "Bundle",
        json!({"generateName": "kitbag-probe-", "labels": {INSTALLED_FOR: installation.name}}),
        json!({"provisionerClassName": "core.rukpak.io/probe", "image": "localhost/probe"}),
    );
    let created = installation.client.create(BUNDLES, &probe).await;
    // A user who may not create Bundles cannot find out, and goes on waiting.
    let Ok(created) = created.and_then(|reply| reply.parse::<Value>()) else {
        return true;
    };
    let name = created["metadata"]["name"].as_str().unwrap_or_default();
    let is_unanswered = |probe: Value| !probe.is_null() && probe["status"].is_null();
    let answered = async {
        while installation.bundle(name).await.is_ok_and(is_unanswered) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    let answered = tokio::time::timeout(TIMEOUT, answered).await.is_ok();
    // If this fails, the probe is deleted later with the installation's other unused Bundles.
    let path = format!("{BUNDLES}/{name}");
    installation.client.delete(&path, &json!({})).await.ok();
    answered
}
