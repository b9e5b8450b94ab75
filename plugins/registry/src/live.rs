//! Reads what the cluster holds now, on which the renewal of a certificate depends.

use std::collections::BTreeSet;

use kitbag_sdk::{Failure, Host};
use serde_json::Value;

use crate::certificate::Pem;
use crate::csv::{self, Spec, Webhook};
use crate::fields;

/// One object of the cluster. A local render has none.
pub fn look_up(
    host: &dyn Host,
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
    name: &str,
) -> Result<Option<Value>, Failure> {
    if !host.connected() {
        return Ok(None);
    }
    let fault = |why: String| {
        let place = namespace.map(|namespace| format!("{namespace}/"));
        Failure::new(format!(
            "read {kind} {}{name}: {why}",
            place.unwrap_or_default()
        ))
    };
    let found = host.lookup(api_version, kind, namespace, Some(name));
    let parse = |json: String| serde_json::from_str(&json).map_err(|error| error.to_string());
    let found = found.and_then(|found| found.map(parse).transpose());
    found.map_err(fault)
}

/// Each `caBundle` that the cluster now holds in the objects that call a deployment.
pub fn ca_bundles(
    spec: &Spec,
    deployment: &str,
    namespace: &str,
    host: &dyn Host,
) -> Result<Vec<Pem>, Failure> {
    let read = |group: &str, kind: &str, name: &str| {
        look_up(host, &format!("{group}.k8s.io/v1"), kind, None, name)
            .map(Option::unwrap_or_default)
    };
    let is_served = |name: &String| name == deployment;
    let mut configs = Vec::new();
    for webhook in (spec.webhooks.iter()).filter(|webhook| is_served(&webhook.deployment_name)) {
        let kind = match webhook.r#type.as_str() {
            Webhook::MUTATING => "MutatingWebhookConfiguration",
            Webhook::VALIDATING => "ValidatingWebhookConfiguration",
            _ => {
                for name in &webhook.conversion_crds {
                    let crd = read("apiextensions", "CustomResourceDefinition", name)?;
                    configs.push(crd["spec"]["conversion"]["webhook"]["clientConfig"].clone());
                }
                continue;
            }
        };
        let live = read("admissionregistration", kind, &webhook.generate_name)?;
        let entries = fields::items(&live["webhooks"]).iter();
        configs.extend(entries.map(|entry| entry["clientConfig"].clone()));
    }
    let apis = (spec.api_services.owned.iter()).filter(|api| is_served(&api.deployment_name));
    for name in apis.map(csv::ApiService::name).collect::<BTreeSet<_>>() {
        configs.push(read("apiregistration", "APIService", &name)?["spec"].clone());
    }
    // Any Service in the namespace counts, because it may be an earlier one for the same pods.
    let ours = (configs.iter()).filter(|config| config["service"]["namespace"] == namespace);
    let bundles = ours.map(|config| Pem::read(config["caBundle"].as_str().unwrap_or_default()));
    Ok(bundles.collect())
}
