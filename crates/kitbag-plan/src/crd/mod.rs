//! Decides whether a change to a CRD would strand or damage the custom resources that exist.
//!
//! The existing resources decide, not the schemas: a change is safe if all of them survive it.

mod safety;
mod schema;

pub use self::safety::{changed_schemas, first_harmed, structural_harm};
