//! The provisioner as a whole, on variations of one small operator.

mod cluster;
mod config;
mod fixture;
mod objects;
mod refusals;
mod renewal;
mod serving;
