//! What the controller tells the outside world, apart from statuses: Events and metrics.

mod events;
mod metrics;

pub use self::events::{EventType, Recorder};
pub use self::metrics::Metrics;
