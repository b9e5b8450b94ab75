//! Removes objects: some in a prune, and all in an uninstall. `retention/` decides which are kept.

mod remove;
pub(crate) mod retention;
mod uninstall;
