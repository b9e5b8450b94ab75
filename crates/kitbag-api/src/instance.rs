//! BundleInstance: one installation of a Bundle.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What to install, where, and by which rules.
#[derive(Clone, Debug, CustomResource, JsonSchema, Serialize, Deserialize)]
#[kube(
    group = "core.rukpak.io",
    version = "v1alpha1",
    kind = "BundleInstance",
    shortname = "bi",
    category = "kitbag",
    status = "InstanceStatus",
    doc = "A BundleInstance is one installation of a Bundle.",
    validation = Rule::new("size(self.metadata.name) <= 63").message("the name is used as a label value, so it may have at most 63 characters"),
    printcolumn = r#"{"name": "Bundle", "type": "string", "jsonPath": ".spec.bundleName"}"#,
    printcolumn = r#"{"name": "Installed Bundle", "type": "string", "jsonPath": ".status.installedBundleName", "priority": 1}"#,
    printcolumn = r#"{"name": "Namespace", "type": "string", "jsonPath": ".spec.installNamespace"}"#,
    printcolumn = r#"{"name": "Version", "type": "string", "jsonPath": ".status.observedVersion"}"#,
    printcolumn = r#"{"name": "Revision", "type": "integer", "jsonPath": ".status.revision"}"#,
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct InstanceSpec {
    /// The Bundle to install. Point it at another to upgrade.
    #[schemars(length(max = 253), pattern(super::NAME))]
    pub bundle_name: String,
    /// If set, it must agree with the Bundle's.
    pub provisioner_class_name: Option<String>,
    /// For objects that name no namespace. It is made if missing, and then never deleted.
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    #[serde(default = "default_namespace")]
    pub install_namespace: String,
    /// The name that the provisioner is told, such as a Helm release's. By default it is this object's name.
    #[schemars(length(max = 63), pattern(super::NAME))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release_name: Option<String>,
    /// Handed to the provisioner, such as Helm values. It wins over configFrom and valuesSecretName.
    #[schemars(schema_with = "any_object")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<Value>,
    /// JSON pointers to the numbers in config that are integers, as those of --set are to Helm.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub config_integers: Vec<String>,
    /// YAML from Secrets and ConfigMaps in the install namespace. Later entries win.
    #[schemars(length(max = 64))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub config_from: Vec<ConfigSource>,
    /// The Secret of the system namespace in which kitbag install keeps this installation's values. It wins over configFrom.
    #[schemars(length(max = 253), pattern(super::NAME))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values_secret_name: Option<String>,
    /// A ServiceAccount in the install namespace, impersonated for writes, lookups and configFrom.
    #[schemars(length(max = 253), pattern(super::NAME))]
    pub service_account_name: Option<String>,
    /// Which existing objects a rollout may take.
    #[serde(default)]
    pub adoption_policy: AdoptionPolicy,
    /// What becomes of objects that are pruned or uninstalled.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// BundleInstances that must be Ready before a rollout, and that are deleted after this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    /// How to tell the health of custom kinds.
    #[schemars(length(max = 64))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health_checks: Vec<HealthCheck>,
    /// How long a rollout may take before it counts as failed, such as 90s or 1h30m.
    #[schemars(length(max = 32), pattern(r"^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+$"))]
    #[serde(default = "default_timeout")]
    timeout: String,
    /// Go back to the last healthy revision when an upgrade fails.
    #[serde(default)]
    pub rollback_on_failure: bool,
    /// Start post-hooks only once the objects are healthy. rollbackOnFailure implies it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wait_before_post_hooks: bool,
    /// Allow a version below status.observedVersion.
    #[serde(default)]
    pub allow_downgrade: bool,
    /// Change CRDs even where existing resources would suffer.
    #[serde(default, rename = "skipCRDUpgradeSafety")]
    pub skip_crd_upgrade_safety: bool,
    /// Serve this stored revision, whatever the bundle and the config are.
    #[schemars(range(min = 1, max = 2_147_483_647))]
    pub pinned_revision: Option<i32>,
    /// Stop rollouts and drift repair. Deletion still works.
    #[serde(default)]
    pub suspend: bool,
}

fn default_namespace() -> String {
    "default".into()
}

fn default_timeout() -> String {
    "5m".into()
}

pub(super) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

impl BundleInstance {
    /// The name that the provisioner is told.
    pub fn release_name(&self) -> &str {
        let name = self.spec.release_name.as_ref();
        name.or(self.metadata.name.as_ref())
            .map_or("", String::as_str)
    }
}

impl InstanceSpec {
    pub fn timeout(&self) -> Duration {
        // The schema's pattern lets through only what parses.
        self.timeout
            .parse::<kube::core::Duration>()
            .map(Into::into)
            .unwrap_or_default()
    }
}

#[derive(Clone, Debug, KubeSchema, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("has(self.secretRef) != has(self.configMapRef)").message("set exactly one of secretRef and configMapRef"))]
#[serde(rename_all = "camelCase")]
pub struct ConfigSource {
    pub secret_ref: Option<KeyRef>,
    pub config_map_ref: Option<KeyRef>,
}

#[derive(Clone, Debug, JsonSchema, Serialize, Deserialize)]
pub struct KeyRef {
    #[schemars(length(max = 253), pattern(super::NAME))]
    pub name: String,
    #[serde(default = "default_key")]
    pub key: String,
}

fn default_key() -> String {
    "values.yaml".into()
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize, clap::ValueEnum,
)]
#[value(rename_all = "PascalCase")]
pub enum AdoptionPolicy {
    #[default]
    MustMatch,
    AdoptIfNoInventory,
    AdoptAll,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize, clap::ValueEnum,
)]
#[value(rename_all = "PascalCase")]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Orphan,
    DeleteAll,
}

/// CEL expressions over an object's metadata, spec and status.
#[derive(Clone, Debug, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    pub api_version: String,
    pub kind: String,
    /// True when the object is healthy.
    #[schemars(length(min = 1, max = 2048))]
    pub current: String,
    /// True when waiting will not help.
    #[schemars(length(min = 1, max = 2048))]
    pub failed: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InstanceStatus {
    #[serde(default)]
    pub phase: InstancePhase,
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The value of the annotation core.rukpak.io/render-requested-at that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_render_request: Option<String>,
    /// The last Bundle that was applied in full.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installed_bundle_name: Option<String>,
    /// The revision that is being rolled out or served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,
    /// The version of the last rollout that was started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_version: Option<String>,
    /// The version that was last seen healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller_version: Option<String>,
    /// How many objects the installation has.
    #[serde(default)]
    pub object_count: i64,
    /// At most 500 of them, the unhealthy first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ObjectStatus>,
    /// What the provisioner and the API server have warned of, for the revision that is served. At most 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// HasValidBundle, Installed, Available, Progressing, Degraded and Ready.
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

impl InstanceStatus {
    pub const MAX_OBJECTS: usize = 500;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
pub enum InstancePhase {
    #[default]
    Pending,
    Deploying,
    Deployed,
    Upgrading,
    Deleting,
    Error,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
pub struct ObjectStatus {
    pub group: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    /// What was last done to it: Created, Configured, Adopted, Recreated or Unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    /// Current, InProgress, Failed, Terminating or NotFound. Absent if it has not been looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}
