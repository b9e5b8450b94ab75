//! The real programs that kitbag's tests and demo run against.

pub mod registry;
pub mod tools;
