//! Helm repositories: web servers with an `index.yaml` that says where each chart's archive is.

mod chart;
mod index;
mod index_filter;

pub use chart::Chart;
pub use index::IndexError;
