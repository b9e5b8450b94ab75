//! `cargo xtask corpus`: the checks on real bundles, which are not part of the project.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use kitbag_harness::tools;

use crate::cargo;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that holds corpus/ and the comparing scripts in bin/
    #[arg(default_value = "../shared")]
    shared: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let shared = args
        .shared
        .canonicalize()
        .with_context(|| format!("find {}", args.shared.display()))?;
    let kitbag = cargo::kitbag()?;
    let script = |name: &str| {
        let mut command = Command::new(shared.join("bin").join(name));
        command.arg("--kitbag").arg(&kitbag);
        command
    };
    cargo::run(
        script("compare-helm")
            .arg("--helm")
            .arg(tools::path("helm")?),
    )?;
    cargo::run(&mut script("compare-registry"))?;
    cargo::run(
        cargo::test(&["--test", "corpus", "--", "--nocapture"])?
            .env("KITBAG_CORPUS", shared.join("corpus")),
    )
}
