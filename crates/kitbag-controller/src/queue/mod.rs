//! Decides when an object is reconciled: watches and subscriptions fill a queue, and workers empty it.

mod subscriptions;
mod watch;
mod workers;

pub use self::subscriptions::{Subscriptions, Topic};
pub use self::watch::{Change, watch, watch_with_outages};
pub use self::workers::{Queue, Wakeups, work};
