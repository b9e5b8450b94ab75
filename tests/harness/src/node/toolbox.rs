//! Builds the image that the tests' own pods run. It has BusyBox, and socat for servers and TLS.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::tools;

/// Writes the image's one layer, a tar archive. Its programs need `LD_LIBRARY_PATH=/lib`.
pub fn write_layer(busybox: &Path, socat: &Path, archive: &Path) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let root = directory.path();
    copy(busybox, &root.join("bin/busybox"))?;
    let commands = tools::output(Command::new(busybox).arg("--list"))?;
    for name in commands.lines().filter(|name| *name != "busybox") {
        symlink("busybox", root.join("bin").join(name))?;
    }

    copy(socat, &root.join("bin/socat"))?;
    let libraries = tools::output(Command::new("ldd").arg(socat).env_remove("LD_LIBRARY_PATH"))?;
    for line in libraries.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "=>", path, _] => copy(path.as_ref(), &root.join("lib").join(name))?,
            // The loader is named by its full path.
            [path, _] if path.starts_with('/') => copy(path.as_ref(), &root.join(&path[1..]))?,
            _ => {}
        }
    }

    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--mode=a+rX", "-cf"]);
    tools::output(tar.arg(archive).arg("-C").arg(root).arg(".")).map(drop)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().context("no folder")?)?;
    fs::copy(from, to).with_context(|| format!("copy {}", from.display()))?;
    Ok(())
}
