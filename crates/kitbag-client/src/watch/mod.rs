//! Watches installed objects and autoscalers, and wakes their owners when something changes.

mod autoscalers;
mod backoff;
mod cache;

pub use self::autoscalers::Autoscalers;
pub use self::backoff::WatchBackoff;
pub use self::cache::{Wake, Watch, Watches};
