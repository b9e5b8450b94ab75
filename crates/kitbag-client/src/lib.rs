//! Talks to the Kubernetes API server: single requests, discovery and watches.
//!
//! Start at [`Client`]. Each of its requests takes a slot from `concurrency` and is sent by
//! `transport`, where a write also needs the [`WritePermit`].

mod concurrency;
mod discovery;
mod error;
mod list;
mod request;
mod transport;
mod watch;
mod write_permit;

pub use self::discovery::Discovery;
pub use self::error::{Error, Result};
pub use self::list::Pages;
pub use self::request::{Client, MetadataOnly, Reply};
pub use self::watch::{Autoscalers, Wake, Watch, WatchPauses, Watches};
pub use self::write_permit::WritePermit;

#[cfg(test)]
mod tests;
