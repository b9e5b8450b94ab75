//! Fetches bundles and plugins, with the credentials and keys that the system namespace holds.

mod shared_pulls;
mod sources;
mod system_namespace;

pub use self::shared_pulls::SharedPulls;
pub use self::sources::{PluginImage, Sources};
pub use self::system_namespace::{Error, SystemNamespace};
