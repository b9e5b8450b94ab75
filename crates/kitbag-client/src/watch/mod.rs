//! Watches installed objects and autoscalers, and wakes their owners when something changes.

mod autoscalers;
mod cache;
mod first_list;
mod pauses;
mod registry;

pub use self::autoscalers::Autoscalers;
pub use self::cache::{Wake, Watch};
pub use self::pauses::WatchPauses;
pub use self::registry::Watches;
