//! Servers and folders that never outlive the program that made them, however it ends.
//!
//! A shell stands beside each one and waits on a pipe. The pipe closes when the handle is dropped
//! or when we die, so this holds for a static, a panic and a Ctrl-C alike.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

const SERVE: &str = r#""$@" >&2 & echo $!; trap '' INT TERM; read _; kill -9 $! 2>/dev/null; wait"#;
const REMOVE: &str = r#"trap '' INT TERM; read _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;

struct Minder(Child);

impl Minder {
    fn command(script: &str) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-c", script, "sh"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        command
    }
}

impl Drop for Minder {
    fn drop(&mut self) {
        // It closes the pipe first.
        self.0.wait().ok();
    }
}

/// A running program. Dropping it kills the program without warning, as a crash would.
pub struct Server {
    _minder: Minder,
    pid: u32,
}

impl Server {
    /// All of its output is appended to `log`.
    pub fn start(command: &Command, log: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        let variables = command
            .get_envs()
            .map(|(name, value)| (name, value.unwrap_or(OsStr::new(""))));
        let mut shell = Minder::command(SERVE);
        shell
            .arg(command.get_program())
            .args(command.get_args())
            .envs(variables)
            .stderr(log);
        let mut minder = Minder(shell.spawn()?);
        let mut line = String::new();
        BufReader::new(minder.0.stdout.take().context("no pipe")?).read_line(&mut line)?;
        Ok(Self {
            pid: line.trim().parse()?,
            _minder: minder,
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }
}

/// A temporary folder.
pub struct Folder {
    _minder: Minder,
    path: PathBuf,
}

impl Folder {
    pub fn new() -> Result<Self> {
        let path = tempfile::Builder::new().prefix("kitbag-").tempdir()?.keep();
        let minder = Minder(
            Minder::command(REMOVE)
                .arg(&path)
                .stderr(Stdio::null())
                .spawn()?,
        );
        Ok(Self {
            path,
            _minder: minder,
        })
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }
}
