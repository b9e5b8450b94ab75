//! The reads that a reconcile makes before its first step.

pub mod config;
mod state;
