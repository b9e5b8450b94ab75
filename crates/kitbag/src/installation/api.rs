//! The API paths of kitbag's kinds, and reads that explain a cluster without kitbag's CRDs.

use anyhow::{Result, bail};
use kitbag_client::Client;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const INSTANCES: &str = "/apis/core.rukpak.io/v1alpha1/bundleinstances";
pub const BUNDLES: &str = "/apis/core.rukpak.io/v1alpha1/bundles";
pub const CLASSES: &str = "/apis/core.rukpak.io/v1alpha1/provisionerclasses";
pub const DEPLOYMENTS: &str = "/apis/core.rukpak.io/v1alpha1/bundledeployments";
/// The label on a Bundle that names the installation for which the command line made it.
pub const INSTALLED_FOR: &str = "core.rukpak.io/installed-for";
pub const HOW_TO_START: &str =
    "start one with `kitbag manifests | kubectl apply --server-side -f -`";

pub fn object(kind: &str, metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": "core.rukpak.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn blank_instance(name: &str) -> Value {
    object("BundleInstance", json!({"name": name}), json!({}))
}

/// Returns delete options that leave a newer object of the same name alone.
pub fn delete_options(uid: Option<String>) -> Value {
    json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}})
}

/// Returns `None` if there is no such object.
pub async fn get<T: DeserializeOwned>(client: &Client, path: &str) -> Result<Option<T>> {
    match client.get(path).await {
        Err(kitbag_client::Error::NotServed) => {
            bail!("the cluster lacks kitbag's CRDs, so no controller is running; {HOW_TO_START}")
        }
        reply => Ok(reply?.map(|reply| reply.parse()).transpose()?),
    }
}

pub async fn list<T: DeserializeOwned>(client: &Client, path: &str) -> Result<Vec<T>> {
    let mut list: Value = get(client, path).await?.unwrap_or_default();
    Ok(serde_json::from_value(list["items"].take())?)
}
