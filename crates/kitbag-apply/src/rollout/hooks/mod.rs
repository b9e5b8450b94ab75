//! Runs the hooks of a rollout or an uninstall.

mod cleanup;
mod keep_writes;
mod run;
pub(crate) mod wait;
