//! Keeps PersistentVolumeClaims, their Secrets and other data from being deleted.
//!
//! `reasons` decides whether kitbag itself deletes an object. `claims` stops the garbage collector
//! from deleting a claim with its owner.

pub(crate) mod claims;
mod dependents;
mod reasons;
