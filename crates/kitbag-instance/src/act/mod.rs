//! The steps that `kitbag_lifecycle::decide` can ask for. `run.rs` maps each step to its method.

mod advance;
mod finalizer;
mod helm_release;
mod record;
mod start;
mod status;
mod uninstall;
