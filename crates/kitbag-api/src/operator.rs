//! An Operator is a read-only list of the objects that have one label.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, CustomResource, JsonSchema, Serialize, Deserialize)]
#[kube(
    group = "core.rukpak.io",
    version = "v1alpha1",
    kind = "Operator",
    category = "kitbag",
    status = "OperatorStatus",
    no_spec,
    doc = "An Operator lists the objects that have the label operators.coreos.com/<its name>."
)]
pub struct OperatorFields {
    /// The spec has no fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<OperatorSpec>,
}

#[derive(Clone, Debug, JsonSchema, Serialize, Deserialize)]
pub struct OperatorSpec {}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
pub struct OperatorStatus {
    components: Components,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Components {
    /// The label selector that matches the components.
    label_selector: LabelSelector,
    /// The components, sorted by kind, namespace and name.
    #[serde(default)]
    refs: Vec<ComponentRef>,
}

// References are sorted by their fields, in the order in which these are declared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ComponentRef {
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub api_version: String,
}

impl Operator {
    pub const LABEL_PREFIX: &str = "operators.coreos.com/";
}

impl OperatorStatus {
    pub fn new(operator: &str, refs: Vec<ComponentRef>) -> Self {
        let exists = LabelSelectorRequirement {
            key: format!("{}{operator}", Operator::LABEL_PREFIX),
            operator: "Exists".into(),
            values: None,
        };
        let label_selector = LabelSelector {
            match_expressions: Some(vec![exists]),
            match_labels: None,
        };
        Self {
            components: Components {
                label_selector,
                refs,
            },
        }
    }
}
