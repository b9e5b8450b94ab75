//! Drives the `kitbag` binary as a user would, against real registries and real peers.

mod archives;
mod auth;
mod authoring;
mod fixtures;
mod guest;
mod images;
mod plugins;
mod push;
mod render;
mod server;
mod signatures;
mod values;
