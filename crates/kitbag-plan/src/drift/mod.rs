//! Decides whether a live object is in sync with its plan, and what to apply if it is not.

mod body;
mod comparison;

pub use self::body::{Found, Scaling};
pub use self::comparison::Comparison;

#[cfg(test)]
mod tests;
