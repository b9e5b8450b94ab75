//! ProvisionerClass: a third-party plugin.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Verify;
use kitbag_types::Size;

/// Where the plugin is, and what it may do. Changes apply to later renders only.
#[derive(Clone, Debug, CustomResource, KubeSchema, Serialize, Deserialize)]
#[kube(
    group = "core.rukpak.io",
    version = "v1alpha1",
    kind = "ProvisionerClass",
    plural = "provisionerclasses",
    category = "kitbag",
    status = "ClassStatus",
    doc = "A ProvisionerClass is a plugin for a bundle format. Bundles select it by its name.",
    validation = Rule::new("!(self.metadata.name in ['plain', 'helm', 'registry']) && !self.metadata.name.startsWith('core-rukpak-io-')")
        .message("plain, helm, registry and core-rukpak-io-* are the names of built-in classes"),
    printcolumn = r#"{"name": "Image", "type": "string", "jsonPath": ".spec.image"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Digest", "type": "string", "jsonPath": ".status.digest", "priority": 1}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ClassSpec {
    /// A WASM component in an OCI registry. A tag is resolved once for each value of this field.
    #[schemars(length(min = 1, max = 1024))]
    pub image: String,
    /// A Secret of Docker credentials in the system namespace.
    #[schemars(length(max = 253), pattern(super::NAME))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_secret: Option<String>,
    /// Load the plugin only if cosign has signed it with a trusted key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verify>,
    /// What the plugin may do besides reading the bundle and its config.
    #[serde(default)]
    pub permissions: Permissions,
    /// For one call of the plugin. The controller's flags are the defaults and the caps.
    #[serde(default)]
    pub limits: ClassLimits,
}

#[derive(Clone, Copy, Debug, Default, JsonSchema, Serialize, Deserialize)]
pub struct Permissions {
    /// Read objects on the cluster, with the rights of the instance's service account.
    #[serde(default)]
    pub lookup: bool,
}

#[derive(Clone, Debug, Default, JsonSchema, Serialize, Deserialize)]
pub struct ClassLimits {
    /// A whole number with a unit, such as 64Mi or 1G.
    #[schemars(pattern(r"^[1-9][0-9]{0,8}(Ki|Mi|Gi|k|M|G)$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    memory: Option<String>,
    /// Wall time, such as 500ms or 10s.
    #[schemars(length(max = 32), pattern(r"^([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h))+$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<String>,
}

// The schema's patterns let through only what parses.
impl ClassLimits {
    pub fn memory(&self) -> Option<Size> {
        self.memory.as_ref()?.parse().ok()
    }

    pub fn timeout(&self) -> Option<Duration> {
        let timeout = self.timeout.as_ref()?.parse::<kube::core::Duration>();
        timeout.ok().map(Into::into)
    }
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClassStatus {
    /// Of the last image that loaded, which serves until another one does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The reference that resolved to the digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The Secret that it was pulled with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_secret: Option<String>,
    /// Ready.
    #[serde(default)]
    pub conditions: Vec<Condition>,
}
