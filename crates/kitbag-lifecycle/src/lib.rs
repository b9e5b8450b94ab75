//! Decides what to do next with an installation.

pub mod encoding;
pub mod record;
