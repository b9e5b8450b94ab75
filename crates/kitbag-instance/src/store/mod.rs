//! An instance's record, revisions and values, as gzipped JSON in Secrets of the system namespace.

mod orphan_marker;
pub mod record;
mod revisions;
pub mod secrets;
pub mod values;
