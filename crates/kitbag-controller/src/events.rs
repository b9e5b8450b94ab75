//! Kubernetes Events, posted in the background. A lost one fails nothing.
//!
//! kube's recorder would fold Events that differ only in their text, such as two spared objects.

use futures::StreamExt;
use futures::channel::mpsc;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::objects::Kind;
use kitbag_api::shorten;
use kitbag_client::Client;

/// The server's limit.
const MAX_NOTE: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub enum Level {
    Normal,
    Warning,
}

pub struct Recorder(mpsc::UnboundedSender<Value>);

impl Recorder {
    /// The future posts what is recorded, one at a time, which leaves a busy server to the rollouts.
    pub fn new(client: Client) -> (Self, impl Future<Output = ()>) {
        let (sender, mut receiver) = mpsc::unbounded::<Value>();
        let posting = async move {
            while let Some(event) = receiver.next().await {
                // That is where the Events of cluster-scoped objects go.
                let posted = client.create("/api/v1/namespaces/default/events", &event);
                if let Err(error) = posted.await {
                    tracing::warn!(%error, "could not post an Event");
                }
            }
        };
        (Self(sender), posting)
    }

    /// Also logs it.
    pub fn record<K: Kind>(&self, about: &K, level: Level, reason: &str, message: &str) {
        let (kind, name, message) = (K::kind(&()), about.name_any(), shorten(message, MAX_NOTE));
        match level {
            Level::Normal => tracing::info!(%kind, %name, %reason, "{message}"),
            Level::Warning => tracing::warn!(%kind, %name, %reason, "{message}"),
        }
        let now = Timestamp::now();
        let stem = name[..name.len().min(200)].trim_end_matches(['.', '-']);
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            // The name sorts by time, which the timestamps do only to the second.
            "metadata": {"name": format!("{stem}.{:x}", now.as_nanosecond())},
            "involvedObject": about.object_ref(&()),
            "type": format!("{level:?}"),
            "reason": reason,
            "message": message,
            "source": {"component": "kitbag"},
            "reportingComponent": "kitbag",
            "firstTimestamp": Time(now),
            "lastTimestamp": Time(now),
            "count": 1,
        });
        self.0.unbounded_send(event).ok();
    }
}
