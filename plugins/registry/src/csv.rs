//! The parts of a ClusterServiceVersion that decide what is installed.
//!
//! These are decoded after [`crate::shape`] has checked types, so each `Value` has the shape of
//! its Kubernetes type.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Csv {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub version: Option<String>,
    pub install_modes: Vec<InstallMode>,
    pub install: Install,
    #[serde(rename = "webhookdefinitions")]
    pub webhooks: Vec<Webhook>,
    #[serde(rename = "customresourcedefinitions")]
    pub crds: Definitions<Crd>,
    #[serde(rename = "apiservicedefinitions")]
    pub api_services: Definitions<ApiService>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct InstallMode {
    pub r#type: String,
    pub supported: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Install {
    pub spec: Strategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    pub deployments: Vec<Deployment>,
    pub permissions: Vec<Permission>,
    pub cluster_permissions: Vec<Permission>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub name: String,
    pub label: Map<String, Value>,
    pub spec: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Permission {
    pub service_account_name: String,
    pub rules: Vec<Value>,
}

#[derive(Default, Deserialize)]
pub struct Definitions<T> {
    #[serde(default = "Vec::new")]
    pub owned: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Crd {
    pub name: String,
}

/// One kind of an aggregated API. Several may share a group and version.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiService {
    pub group: String,
    pub version: String,
    pub deployment_name: String,
    pub container_port: Port,
}

impl ApiService {
    pub fn name(&self) -> String {
        format!("{}.{}", self.version, self.group)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    pub r#type: String,
    pub generate_name: String,
    pub deployment_name: String,
    pub container_port: Port,
    pub target_port: Option<Value>,
    pub webhook_path: Option<String>,
    #[serde(rename = "conversionCRDs")]
    pub conversion_crds: Vec<String>,
    /// `rules`, `failurePolicy` and the others that an admission webhook takes as they are.
    #[serde(flatten)]
    pub settings: Map<String, Value>,
}

impl Webhook {
    pub const VALIDATING: &str = "ValidatingAdmissionWebhook";
    pub const MUTATING: &str = "MutatingAdmissionWebhook";
    pub const CONVERSION: &str = "ConversionWebhook";
}

/// The port of a Service, whatever the field's name suggests.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Port(i64);

impl Port {
    pub fn number(self) -> i64 {
        if self.0 > 0 { self.0 } else { 443 }
    }
}

impl Spec {
    pub fn deployments(&self) -> &[Deployment] {
        &self.install.spec.deployments
    }

    pub fn supported_modes(&self) -> impl Iterator<Item = &str> {
        let supported = self.install_modes.iter().filter(|mode| mode.supported);
        supported.map(|mode| mode.r#type.as_str())
    }

    pub fn conversion_webhooks(&self) -> impl Iterator<Item = &Webhook> {
        let all = self.webhooks.iter();
        all.filter(|webhook| webhook.r#type == Webhook::CONVERSION)
    }
}

/// A version as OLM reads it, which forgives a `v`, leading zeros and missing parts.
pub fn version(text: &str) -> Option<semver::Version> {
    let text = text.trim();
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers = numbers.split('.').map(|number| number.parse::<u64>().ok());
    let [major, minor, patch] = match (&numbers.collect::<Option<Vec<_>>>()?[..], suffix) {
        (&[major], "") => [major, 0, 0],
        (&[major, minor], "") => [major, minor, 0],
        (&[major, minor, patch], _) => [major, minor, patch],
        _ => return None,
    };
    format!("{major}.{minor}.{patch}{suffix}").parse().ok()
}

/// An empty name stands for the namespace's own account.
pub fn service_account(name: &str) -> &str {
    if name.is_empty() { "default" } else { name }
}
