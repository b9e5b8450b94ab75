//! A bundle's files, and the cache that holds them. Nothing here uses the network.

mod cache;
mod files;

pub use cache::Cache;
pub use files::{Absence, Content, Files};
