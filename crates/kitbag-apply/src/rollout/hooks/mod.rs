//! Runs the hooks of a rollout or an uninstall.

mod cleanup;
mod run;
pub(crate) mod wait;
