//! `cargo xtask crds` writes crds/ and deploy/kitbag.yaml. A test fails when either is stale.

use std::fs;
use std::process::Command;

use anyhow::Result;
use kitbag_harness::tools;

pub fn run() -> Result<()> {
    let (kitbag, root) = (crate::cargo::kitbag()?, crate::workspace_root()?);
    for (file, flag) in [
        ("crds/kitbag.yaml", Some("--crds-only")),
        ("deploy/kitbag.yaml", None),
    ] {
        let text = tools::output(Command::new(&kitbag).arg("manifests").args(flag))?;
        fs::write(root.join(file), text)?;
    }
    Ok(())
}
