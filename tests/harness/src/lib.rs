//! The real programs that kitbag's tests and demo run against.

pub mod control_plane;
pub mod cosign;
pub mod git;
pub mod node;
pub mod process;
pub mod registry;
pub mod tools;
pub mod web;
