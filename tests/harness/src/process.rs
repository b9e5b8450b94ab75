//! Makes servers and directories that never outlive this process, however it ends.
//!
//! A supervising shell waits on a pipe for each of them, and cleans up when the pipe closes. That
//! happens when the handle is dropped or the process dies, so it covers statics, panics and Ctrl-C.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

const SERVE: &str = r#""$@" >&2 & echo $!; trap '' INT TERM; read _; kill -9 $! 2>/dev/null; wait"#;
const REMOVE: &str = r#"trap '' INT TERM; read _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;

struct Supervisor(Child);

impl Supervisor {
    fn command(script: &str) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-c", script, "sh"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        command
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        self.0.wait().ok();
    }
}

/// A running program. Dropping it kills the program without warning, as a crash would.
pub struct Server {
    _supervisor: Supervisor,
    pid: u32,
}

impl Server {
    /// Starts a program, and appends all of its output to `log`.
    pub fn start(command: &Command, log: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        let variables = command
            .get_envs()
            .map(|(name, value)| (name, value.unwrap_or(OsStr::new(""))));
        let mut shell = Supervisor::command(SERVE);
        shell
            .arg(command.get_program())
            .args(command.get_args())
            .envs(variables)
            .stderr(log);
        let mut supervisor = Supervisor(shell.spawn()?);
        let mut line = String::new();
        BufReader::new(supervisor.0.stdout.take().context("no pipe")?).read_line(&mut line)?;
        Ok(Self {
            pid: line.trim().parse()?,
            _supervisor: supervisor,
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }
}

/// A temporary directory, which is deleted even if the handle is never dropped.
pub struct TempDirectory {
    _supervisor: Supervisor,
    path: PathBuf,
}

impl TempDirectory {
    pub fn new() -> Result<Self> {
        let path = tempfile::Builder::new().prefix("kitbag-").tempdir()?.keep();
        let supervisor = Supervisor(
            Supervisor::command(REMOVE)
                .arg(&path)
                .stderr(Stdio::null())
                .spawn()?,
        );
        Ok(Self {
            path,
            _supervisor: supervisor,
        })
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }
}
