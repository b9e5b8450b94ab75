//! The custom resources that users write, and the conditions that they read.
//!
//! The CRDs are generated from these types, and doc comments on fields are their descriptions.
//! The server validates with CEL; there is no webhook.

mod bundle;
mod class;
mod condition;
mod deployment;
mod instance;
mod operator;
mod source;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use bundle::{Bundle, BundleInfo, BundlePhase, BundleSpec, BundleStatus, Verify};
pub use class::{ClassStatus, ProvisionerClass};
pub use condition::{ConditionKind, Conditions, Reason, shorten};
pub use deployment::{BundleDeployment, DeploymentSpec, DeploymentStatus, Follow, Followed};
pub use instance::{
    AdoptionPolicy, BundleInstance, ConfigSource, DeletionPolicy, InstancePhase, InstanceSpec,
    InstanceStatus, ObjectStatus,
};
pub use operator::{ComponentRef, Operator, OperatorStatus};
pub use source::{
    Authorization, ConfigMapSource, GitRef, GitSource, HelmSource, HttpSource, ImageSource, Source,
    SourceKind, given,
};

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        Bundle::crd(),
        deployment::crd(),
        BundleInstance::crd(),
        Operator::crd(),
        ProvisionerClass::crd(),
    ]
}

/// An object's name.
const NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";
