//! Everything that the controller does only for clusters and manifests that come from rukpak.

mod crd;
mod pull_secrets;
mod search;
mod takeover;
mod values;

pub use self::crd::wait_for_own_crd;
pub use self::pull_secrets::default_pull_secrets;
pub use self::takeover::{Error, Migration, Takeover};
pub use self::values::unwrap_values;

/// kitbag removes these finalizers from a deployment, because rukpak is no longer there to do so.
pub const FINALIZERS: [&str; 2] = [
    "core.rukpak.io/delete-cached-bundle",
    "core.rukpak.io/cleanup-unpack-cache",
];
