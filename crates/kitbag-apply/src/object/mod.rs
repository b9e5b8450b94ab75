//! The writes to a single object. `converge` chooses among the others.

pub(crate) mod converge;
pub(crate) mod create;
pub(crate) mod delete;
pub(crate) mod patch;
