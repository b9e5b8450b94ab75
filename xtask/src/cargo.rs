//! Runs cargo for the other tasks, and finds the programs that it builds.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use kitbag_harness::tools;
use serde_json::Value;

/// Runs a command that prints to this process's stdout and stderr.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("start {command:?}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}

/// Returns a command that runs cargo at the root of the checkout, as if from the user's shell.
pub fn command() -> Result<Command> {
    let mut command = Command::new("cargo");
    command.current_dir(crate::workspace_root()?);
    // `cargo run` sets these variables for xtask. Build scripts that read them would run again.
    for (name, _) in std::env::vars_os() {
        let is_ours =
            |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        if name.to_str().is_some_and(is_ours) {
            command.env_remove(name);
        }
    }
    Ok(command)
}

/// Returns a `cargo test` command that shares its build with `cargo test --workspace`.
///
/// Cargo unifies features over the chosen packages, so `-p` would build dependencies a second time.
pub fn test(args: &[&str]) -> Result<Command> {
    let mut command = command()?;
    command.args(["test", "--workspace", "--locked"]).args(args);
    Ok(command)
}

/// The paths of a debug build of kitbag and of one of its test programs.
pub struct Build {
    pub kitbag: PathBuf,
    pub tests: PathBuf,
}

/// Builds the test target of this name, and with it kitbag.
pub fn build(target: &str) -> Result<Build> {
    let mut build = test(&[
        "--test",
        target,
        "--no-run",
        "--message-format=json-render-diagnostics",
    ])?;
    let messages = tools::output(build.stderr(Stdio::inherit()))?;
    let executable = |name: &str| {
        let artifacts = messages
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut programs = artifacts.filter(|artifact| artifact["target"]["name"] == name);
        programs
            .find_map(|program| program["executable"].as_str().map(PathBuf::from))
            .with_context(|| format!("cargo built no {name}"))
    };
    Ok(Build {
        kitbag: executable("kitbag")?,
        tests: executable(target)?,
    })
}

/// Builds kitbag as the tests do, and returns its path.
pub fn kitbag() -> Result<PathBuf> {
    Ok(build("e2e")?.kitbag)
}
