//! Gets a bundle's files from a folder, an archive or a server, and puts them in a registry.
//!
//! Whatever the source, no file comes from outside the bundle, nothing is unpacked to disk, and
//! the work stops where [`Limits`] are passed. Start at [`read_path`] or [`Remote::fetch`].

mod charts;
mod component;
mod credentials;
mod error;
mod git;
mod images;
mod layers;
mod manifest;
mod pack;
mod progress;
mod range;
mod remote;
mod session;
mod signature;
mod snapshot;
mod tags;
mod web;

pub use self::charts::Chart;
pub use self::component::{Component, World};
pub use self::credentials::Credentials;
pub use self::error::Error;
pub use self::images::{Fetcher, Pulled, parse_authorities, read_authorities};
pub use self::progress::{Progress, Transferred};
pub use self::range::Range;
pub use self::remote::{GitRef, Pin, Remote};
pub use self::session::Network;
pub use self::signature::Keys;
pub use self::web::{Access, Login};
pub use kitbag_bundle::snapshot::Directory as Folder;
pub use kitbag_bundle::{Limits, read_path};

/// Does file and CPU work away from the async runtime's threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, error::Cause> + Send + 'static,
) -> Result<T, error::Cause> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(std::io::Error::other)?
}
