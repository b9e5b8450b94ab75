//! Decides whether an object is healthy, by built-in rules or by the user's checks.

mod checks;
mod rules;
mod state;

pub use self::checks::HealthChecks;
pub use self::rules::needs_status;
pub(crate) use self::rules::{assess, is_established};
pub use self::state::{Health, State};
