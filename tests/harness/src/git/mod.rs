//! Makes real git repositories, and serves them on loopback over HTTP and SSH.

mod http;
mod ssh;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use self::http::{CREDENTIALS, HttpServer};
pub use self::ssh::{SshServer, keygen};
use crate::process::TempDirectory;
use crate::tools;

const GIT_TOOLS: &str =
    "channels: [conda-forge, nodefaults]\ndependencies: [git=2.56.0, openssh=10.5p1]\n";

/// The newest version of git's protocol that a server speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    V0,
    V2,
}

fn programs() -> Result<PathBuf> {
    Ok(tools::environment("git", GIT_TOOLS)?.join("bin"))
}

/// Returns a command for git that ignores this machine's settings.
fn git() -> Result<Command> {
    let mut command = Command::new(programs()?.join("git"));
    command.env_clear().env("PATH", programs()?);
    command.env("GIT_CONFIG_NOSYSTEM", "1");
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "Ann");
        command.env(format!("GIT_{role}_EMAIL"), "ann@example.test");
    }
    Ok(command)
}

/// A repository with a working tree, on the branch `main`.
pub struct Repository {
    path: PathBuf,
    _directory: TempDirectory,
}

impl Repository {
    pub fn new() -> Result<Self> {
        Self::with("shop", &[])
    }

    /// Makes a repository in a directory of this name, with further options for `git init`.
    pub fn with(name: &str, options: &[&str]) -> Result<Self> {
        let directory = TempDirectory::new()?;
        let path = directory.join(name);
        let init = ["init", "--initial-branch=main"];
        tools::output(git()?.args(init).args(options).arg(&path))?;
        Ok(Self {
            path,
            _directory: directory,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs git with the words of `line`, and returns what it prints.
    pub fn git(&self, line: &str) -> Result<String> {
        self.feed(line, b"")
    }

    /// Runs git as [`Self::git`] does, with this on its standard input.
    pub fn feed(&self, line: &str, input: &[u8]) -> Result<String> {
        let mut command = git()?;
        command.current_dir(&self.path).args(line.split(' '));
        let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped()))
            .stderr(Stdio::piped())
            .spawn()?;
        child.stdin.take().context("no pipe")?.write_all(input)?;
        let output = child.wait_with_output()?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git {line} failed: {stderr}");
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        Ok(fs::write(path, content)?)
    }

    /// Commits the working tree, and returns the commit's id.
    pub fn commit(&self) -> Result<String> {
        self.git("add --all")?;
        self.git("commit --allow-empty --message=change")?;
        self.git("rev-parse HEAD")
    }
}
