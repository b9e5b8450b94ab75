pub mod last_values;
pub mod prepared;
pub mod replacement;
pub mod resolve;
