//! The steps that `kitbag_lifecycle::decide` can ask for. `run.rs` maps each step to its method.

mod advance;
mod record;
mod start;
mod uninstall;
