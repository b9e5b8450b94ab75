//! `cargo xtask crds`: writes crds/ from the API types. A test fails when it is stale.

use std::fs;
use std::process::Command;

use anyhow::Result;
use kitbag_harness::tools;

pub fn run() -> Result<()> {
    let crds =
        tools::output(Command::new(crate::cargo::kitbag()?).args(["manifests", "--crds-only"]))?;
    Ok(fs::write(
        crate::workspace_root()?.join("crds/kitbag.yaml"),
        crds,
    )?)
}
