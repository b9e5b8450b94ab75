//! Turns on the features of shared dependencies that the plugins and the tests turn on.
//!
//! Cargo resolves features over the packages that a command builds. With this crate, `cargo build`,
//! `cargo install` and `cargo test --workspace` all resolve the same ones. The tests therefore run
//! what is shipped, and the dependencies are compiled once for all three.
