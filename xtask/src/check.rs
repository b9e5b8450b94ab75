//! `cargo xtask check` runs the fast checks: formatting, lints and unit tests. It starts no server.

use anyhow::Result;

use crate::cargo;

pub fn run() -> Result<()> {
    cargo::run(cargo::command()?.args(["fmt", "--all", "--check"]))?;
    // `--all-targets` leaves out the two test programs that `cargo test` does not run.
    let lint = "clippy --workspace --locked --all-targets --test corpus --test node -- -D warnings";
    cargo::run(cargo::command()?.args(lint.split(' ')))?;
    cargo::run(&mut cargo::test(&["--lib"])?)
}
