//! The controller, on a real API server with a real registry and the real components.

mod authoring;
mod classes;
mod cli;
mod containment;
mod crash;
mod data;
mod deletion;
mod deployment;
mod drift;
mod faults;
mod git;
mod health;
mod helm;
mod hooks;
mod install;
mod layout;
mod masking;
mod migrations;
mod nested;
mod operations;
mod operator;
mod ownership;
mod privilege;
mod registry;
mod released;
mod shards;
mod signatures;
mod sources;
#[path = "../support/mod.rs"]
mod support;
mod upgrade;
mod webhook;
