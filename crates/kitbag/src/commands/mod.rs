//! The subcommands. Each has its arguments and a function that runs it.

pub mod completions;
pub mod controller;
pub mod diff;
pub mod history;
pub mod install;
pub mod manifests;
pub mod plugin;
pub mod push;
pub mod render;
pub mod rollback;
pub mod status;
pub mod suspend;
pub mod uninstall;
