//! Bundle: immutable content.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where the content is, and which provisioner reads it. It cannot change.
#[derive(Clone, Debug, CustomResource, KubeSchema, Serialize, Deserialize)]
#[kube(
    group = "core.rukpak.io",
    version = "v1alpha1",
    kind = "Bundle",
    category = "kitbag",
    status = "BundleStatus",
    doc = "A Bundle is immutable content that a BundleInstance can install.",
    printcolumn = r#"{"name": "Class", "type": "string", "jsonPath": ".spec.provisionerClassName"}"#,
    printcolumn = r#"{"name": "Version", "type": "string", "jsonPath": ".status.info.version"}"#,
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Digest", "type": "string", "jsonPath": ".status.digest", "priority": 1}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Unpacked\")].message"}"#
)]
#[x_kube(
    validation = Rule::new("self == oldSelf").message("a Bundle's spec is immutable; make another Bundle"),
    validation = Rule::new("has(self.image) != has(self.source)").message("set exactly one of image and source")
)]
#[serde(rename_all = "camelCase")]
pub struct BundleSpec {
    /// The bundle's format: plain, helm, registry or the name of a ProvisionerClass.
    #[schemars(length(min = 1, max = 253))]
    pub provisioner_class_name: String,
    /// Short for source.image.ref.
    #[schemars(length(min = 1, max = 1024))]
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<String>,
    /// Where the content is.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
    /// Unpack the image only if cosign has signed it with a trusted key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verify>,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    /// A Secret in the system namespace. Every entry named *.pub is a trusted key.
    #[schemars(length(max = 253), pattern(super::NAME))]
    pub secret_name: String,
}

#[derive(Clone, Debug, JsonSchema, Serialize, Deserialize)]
struct Source {
    #[serde(rename = "type")]
    kind: SourceKind,
    image: ImageSource,
}

#[derive(Clone, Copy, Debug, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum SourceKind {
    Image,
}

/// An image or artifact in an OCI registry.
#[derive(Clone, Debug, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ImageSource {
    /// A reference by tag or digest.
    #[schemars(length(min = 1, max = 1024))]
    #[serde(rename = "ref")]
    reference: String,
    /// A Secret of Docker credentials in the system namespace.
    #[schemars(length(max = 253), pattern(super::NAME))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pull_secret: Option<String>,
}

impl BundleSpec {
    pub fn reference(&self) -> &str {
        let long = self
            .source
            .as_ref()
            .map(|source| source.image.reference.as_str());
        long.or(self.image.as_deref()).unwrap_or_default()
    }

    pub fn pull_secret(&self) -> Option<&str> {
        self.source.as_ref()?.image.pull_secret.as_deref()
    }
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
pub struct BundleStatus {
    #[serde(default)]
    pub phase: BundlePhase,
    /// What the reference resolved to. Later pulls use it even if the tag moves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// What the bundle says of itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub info: Option<BundleInfo>,
    /// Unpacked.
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
pub enum BundlePhase {
    #[default]
    Pending,
    Unpacking,
    Unpacked,
    Failing,
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
pub struct BundleInfo {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}
