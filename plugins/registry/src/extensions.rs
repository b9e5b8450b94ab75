//! The objects that make the API server call the operator: admission webhooks, CRD conversion and
//! APIServices.
//!
//! [`crate::rules`] has checked that each names a deployment, so each has a server.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::bundle::Manifest;
use crate::csv::{self, Spec, Webhook};
use crate::rbac;
use crate::serving::{Server, Servers};
use crate::target::Target;

pub fn admission(spec: &Spec, servers: &Servers<'_>, target: &Target<'_>) -> Vec<Value> {
    let configuration = |webhook: &Webhook| {
        let mut settings = webhook.settings.clone();
        let kind = match webhook.r#type.as_str() {
            Webhook::MUTATING => "MutatingWebhookConfiguration",
            Webhook::VALIDATING => {
                settings.remove("reinvocationPolicy");
                "ValidatingWebhookConfiguration"
            }
            _ => return None,
        };
        let server = &servers[webhook.deployment_name.as_str()];
        let mut entry = Value::from(settings);
        entry["name"] = webhook.generate_name.as_str().into();
        entry["clientConfig"] =
            server.client_config(webhook.container_port, webhook.webhook_path.as_deref());
        if let Some(watched) = target.config.watched() {
            let expression = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": [watched]});
            entry["namespaceSelector"] = json!({"matchExpressions": [expression]});
        }
        let mut object = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": webhook.generate_name},
            "webhooks": [entry],
        });
        server.request_ca(&mut object);
        Some(object)
    };
    spec.webhooks.iter().filter_map(configuration).collect()
}

/// Points the CRDs that have a conversion webhook at it.
pub fn add_conversion(crds: &mut [Manifest], spec: &Spec, servers: &Servers<'_>) {
    let webhooks: BTreeMap<&str, &Webhook> = spec
        .conversion_webhooks()
        .flat_map(|webhook| {
            webhook
                .conversion_crds
                .iter()
                .map(move |crd| (crd.as_str(), webhook))
        })
        .collect();
    for crd in crds {
        let Some(webhook) = webhooks.get(crd.name()) else {
            continue;
        };
        let server = &servers[webhook.deployment_name.as_str()];
        let path = webhook.webhook_path.as_deref().unwrap_or("/");
        crd.object["spec"]["conversion"] = json!({
            "strategy": "Webhook",
            "webhook": {
                "clientConfig": server.client_config(webhook.container_port, Some(path)),
                "conversionReviewVersions": webhook.settings.get("admissionReviewVersions"),
            },
        });
        server.request_ca(&mut crd.object);
    }
}

/// One APIService for each group and version, and the bindings that their servers need.
pub fn api_services(spec: &Spec, servers: &Servers<'_>, target: &Target<'_>) -> Vec<Value> {
    let apis: BTreeMap<_, _> = spec
        .api_services
        .owned
        .iter()
        .map(|api| (api.name(), api))
        .collect();
    let (mut objects, mut accounts) = (Vec::new(), BTreeSet::new());
    for api in apis.into_values() {
        let server = &servers[api.deployment_name.as_str()];
        let pod = &server.deployment.spec["template"]["spec"];
        let account = pod["serviceAccountName"]
            .as_str()
            .or(pod["serviceAccount"].as_str());
        let account = csv::service_account(account.unwrap_or_default());
        if accounts.insert(account) {
            objects.extend(rbac::delegation(target, account));
        }
        objects.push(api_service(api, server));
    }
    objects
}

fn api_service(api: &csv::ApiService, server: &Server<'_>) -> Value {
    let mut spec = server.client_config(api.container_port, None);
    spec["group"] = api.group.as_str().into();
    spec["version"] = api.version.as_str().into();
    // The priorities that OLM gives.
    spec["groupPriorityMinimum"] = 2000.into();
    spec["versionPriority"] = 15.into();
    let mut object = json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": api.name()},
        "spec": spec,
    });
    server.request_ca(&mut object);
    object
}
