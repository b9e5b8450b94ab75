//! Development tasks, run as `cargo xtask TASK`. Each task has a module of its own.

mod plugins;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::Parser;
use kitbag_harness::tools;

/// kitbag's development tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Rebuild the components that the host embeds
    Plugins(plugins::Args),
}

fn main() -> Result<()> {
    if plugins::is_rustc_wrapper() {
        return plugins::wrap_rustc();
    }
    match Task::parse() {
        Task::Plugins(args) => plugins::run(&args),
    }
}

/// The root of the checkout in which the task was started.
fn workspace_root() -> Result<PathBuf> {
    let locate = ["locate-project", "--workspace", "--message-format=plain"];
    let manifest = tools::output(Command::new("cargo").args(locate))?;
    let mut root = PathBuf::from(manifest.trim_end());
    root.pop();
    Ok(root)
}
