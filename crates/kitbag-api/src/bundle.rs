//! Bundle: immutable content.
//!
//! Bundles that rukpak stored under its CRD have passed none of these rules, and one that did not
//! decode would stop the watch. So what rukpak left open is read whatever it holds.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{ImageSource, Source};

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
    validation = Rule::new("has(self.image) != has(self.source)").message("set exactly one of image and source"),
    validation = Rule::new("!has(self.verify) || !has(self.source) || self.source.type == 'image'").message("verify needs a source of type image, since only images are signed")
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
    #[schemars(with = "Option<Source>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<StoredSource>,
    /// Unpack the image only if cosign has signed it with a trusted key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verify>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum StoredSource {
    Known(Box<Source>),
    Other(Value),
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    /// A Secret in the system namespace. Every entry named *.pub is a trusted key.
    #[schemars(length(max = 253), pattern(super::NAME))]
    pub secret_name: String,
}

impl BundleSpec {
    pub fn new(provisioner_class_name: String, source: Source, verify: Option<Verify>) -> Self {
        Self {
            provisioner_class_name,
            image: None,
            source: Some(StoredSource::Known(source.into())),
            verify,
        }
    }

    /// The source, in its long form. One that cannot be read names no image.
    pub fn source(&self) -> Source {
        match &self.source {
            Some(StoredSource::Known(source)) => (**source).clone(),
            _ => Source::of_image(ImageSource {
                reference: self.image.clone().unwrap_or_default(),
                ..ImageSource::default()
            }),
        }
    }

    /// The refusal of a source that came in under rukpak's CRD.
    pub fn unsupported(&self) -> Option<String> {
        let why = match self.source.as_ref()? {
            StoredSource::Known(source) if source.fits_its_type() => return None,
            StoredSource::Known(_) => {
                "it must set the field that its type names, and no other".into()
            }
            StoredSource::Other(source) => Source::deserialize(source).err()?.to_string(),
        };
        Some(format!(
            "the source is not supported: {why}; make another Bundle"
        ))
    }
}

/// For a part of the status, which the next unpack writes anew.
fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    Ok(T::deserialize(Value::deserialize(deserializer)?).unwrap_or_default())
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BundleStatus {
    #[serde(default, deserialize_with = "or_default")]
    pub phase: BundlePhase,
    /// The hash of the content. Later fetches give that content or fail, even if a tag or branch moves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The source with the digest, commit or chart version that it resolved to, and without the login or query of its URL.
    #[serde(default, deserialize_with = "or_default")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_source: Option<Source>,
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
