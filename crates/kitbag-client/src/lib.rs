//! Requests to the API server, discovery and watches.

pub mod autoscalers;
pub mod client;
pub mod discovery;
pub mod gate;
mod obstacle;
pub mod transport;
pub mod turns;
pub mod watch;

pub use self::client::{Client, Error, MetadataOnly};
pub use self::gate::WritePermit;
pub use self::transport::WatchPauses;
