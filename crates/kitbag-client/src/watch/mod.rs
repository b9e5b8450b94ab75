//! Watches installed objects and autoscalers, and wakes their owners when something changes.

mod autoscalers;
mod cache;
mod pauses;

pub use self::autoscalers::Autoscalers;
pub use self::cache::{Wake, Watch, Watches};
pub use self::pauses::WatchPauses;
