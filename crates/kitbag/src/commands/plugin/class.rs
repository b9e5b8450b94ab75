//! What `plugin install` and `plugin list` share for reading ProvisionerClasses.

use anyhow::anyhow;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kitbag_api::{ConditionKind, ProvisionerClass};

pub fn ready(class: &ProvisionerClass) -> Option<&Condition> {
    ConditionKind::Ready.find(&class.status.as_ref()?.conditions)
}

/// Reduces an error to the API server's message, or says what to do if the CRD is missing.
pub fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.code == 404 && status.reason != "NotFound" => {
            anyhow!("the cluster has no such kind; apply the output of `kitbag manifests`")
        }
        kube::Error::Api(status) => anyhow!(status.message),
        other => other.into(),
    }
}
