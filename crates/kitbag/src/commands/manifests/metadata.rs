//! The name and the labels that kitbag's own objects share.

use serde_json::{Value, json};

/// An object has this name if it is the only one of its kind.
pub const NAME: &str = "kitbag";

/// These labels must never change: they select the Pods, and a Deployment's selector is immutable.
pub fn labels() -> Value {
    json!({"app.kubernetes.io/name": NAME})
}

pub fn metadata(namespace: &str, name: &str) -> Value {
    json!({"name": name, "namespace": namespace, "labels": labels()})
}
