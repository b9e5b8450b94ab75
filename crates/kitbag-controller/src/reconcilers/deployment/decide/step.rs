//! The changes that a decision about a deployment can ask for.

use std::sync::Arc;

use kitbag_api::{Bundle, BundleInstance};
use kitbag_plan::Hash;

pub enum Step {
    SetFinalizers(Vec<String>),
    CreateBundle(Box<Bundle>),
    /// Takes an existing Bundle as the one that the spec asks for. This needs no request.
    UseBundle(Arc<Bundle>),
    /// Gives the Bundle an ownerReference to the deployment.
    AdoptBundle(Arc<Bundle>),
    /// Removes the deployment's label and ownerReference from the Bundle.
    ReleaseBundle(Arc<Bundle>),
    DeleteBundle(Arc<Bundle>),
    /// Notes that the instance matches the desired state with this hash. This needs no request.
    KeepInstance(Hash),
    /// Creates or replaces the instance, so that it matches the desired state with this hash.
    WriteInstance(Box<BundleInstance>, Hash),
    /// Removes the deployment's label from the instance.
    ReleaseInstance(Arc<BundleInstance>),
    DeleteInstance(Arc<BundleInstance>),
    /// Deletes the instance again, this time with `--cascade=orphan`.
    ForwardOrphan(Arc<BundleInstance>),
    WriteStatus,
}
