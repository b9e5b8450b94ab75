//! Keeps PersistentVolumeClaims, their Secrets and other data from being deleted.
//!
//! `spare` decides whether kitbag itself deletes an object, by the rules of `spare_claims_and_data`
//! in `kitbag-plan`. `protect_from_gc` stops the garbage collector from deleting a claim with its owner.

mod dependents;
pub(crate) mod protect_from_gc;
mod spare;
