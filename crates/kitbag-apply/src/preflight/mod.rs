//! Checks a whole plan against the cluster before its first write. Nothing here changes an object.

mod checks;
pub(crate) mod crd_safety;
pub(crate) mod existing;
mod permissions;
