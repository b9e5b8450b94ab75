//! Predicts what a rollout or an uninstall would do, by dry runs at the server. Nothing is stored.

pub(crate) mod change;
mod predict;
