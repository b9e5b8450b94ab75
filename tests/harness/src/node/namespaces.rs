//! Creates the Linux namespaces in which the node's servers are root, with no privileges on the
//! machine.
//!
//! The first process of the PID namespace waits on a pipe. The pipe closes when the handle is
//! dropped or when this process dies. The kernel then kills everything in the namespace, containers
//! included. The node's files are on file systems in memory, which disappear with the mount
//! namespace.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use crate::tools;

/// The tool cache is mounted at this path inside the namespaces.
pub const TOOLS: &str = "/run/tools";

/// The user namespace has this many user and group ids. kitbag's image runs as 65532.
const IDS: u32 = 65536;

/// Root maps the namespace's ids from this id on. It is above the ranges that useradd and systemd
/// hand out.
const UNUSED_ID: u32 = 2_000_000_000;

/// This script is the first process. It prints a line once the namespaces exist, reads one once the
/// ids are mapped, and prints another once the file systems are mounted.
///
/// The tool cache may lie under a directory that the mapped ids cannot search, such as /root. So
/// the script inherits it as its working directory, and mounts it without resolving its path.
const INIT: &str = r#"set -e
echo
read _
mount --make-rshared /
for folder in /run /tmp /var/lib /var/log; do mount -t tmpfs node $folder; done
mkdir "$1"
mount --no-canonicalize --rbind . "$1"
echo
cat"#;

pub struct Namespaces {
    unshare: Child,
    nsenter: PathBuf,
    started_by_root: bool,
}

impl Namespaces {
    /// Creates the namespaces. `directories` are those parts of the tool cache that hold the node's
    /// programs.
    pub fn create(directories: &[&Path]) -> Result<Self> {
        let (cache, us) = (tools::cache()?, fs::metadata("/proc/self")?);
        let started_by_root = us.uid() == 0;
        let nsenter = util_linux("nsenter")?;
        let mut command = Command::new(util_linux("setpriv")?);
        if started_by_root {
            // The tools are root's, and may have been installed under a strict umask.
            tools::output(Command::new("chmod").arg("a+rx").arg(&cache))?;
            tools::output(Command::new("chmod").args(["-R", "a+rX"]).args(directories))?;
            let id = UNUSED_ID.to_string();
            command.args(["--reuid", &id, "--regid", &id, "--clear-groups"]);
        }
        command
            .arg(util_linux("unshare")?)
            .args(["--user", "--mount", "--net", "--pid", "--ipc", "--uts"])
            .args(["--fork", "--kill-child", "--mount-proc"])
            .args(["/bin/sh", "-c", INIT, "init", TOOLS])
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir(cache)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut namespaces = Self {
            unshare: command.spawn()?,
            nsenter,
            started_by_root,
        };

        let mut said = BufReader::new(namespaces.unshare.stdout.take().context("no pipe")?).lines();
        said.next()
            .context("this machine does not let an unprivileged user make user namespaces")??;
        namespaces.map("uid", us.uid())?;
        namespaces.map("gid", us.gid())?;
        writeln!(namespaces.unshare.stdin.as_mut().context("no pipe")?)?;
        said.next().context("mount the node's file systems")??;
        Ok(namespaces)
    }

    /// Returns a command that runs as root in all the namespaces, and so sees the node's files.
    pub fn inside(&self, program: &str) -> Command {
        let mut command = self.enter();
        command.args(["--user", "--mount", "--ipc", "--uts", program]);
        command
    }

    /// Returns a command that has the caller's files and permissions but the node's network. It
    /// ends with the node.
    pub fn beside(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.enter();
        if !self.started_by_root {
            // A user other than root can join the other namespaces only from inside the user
            // namespace.
            command.args(["--user", "--preserve-credentials"]);
        }
        command.arg(program);
        command
    }

    fn enter(&self) -> Command {
        let pid = self.unshare.id();
        let mut command = Command::new(&self.nsenter);
        command.args([
            format!("--target={pid}"),
            "--net".into(),
            format!("--pid=/proc/{pid}/ns/pid_for_children"),
        ]);
        command
    }

    /// Maps the namespace's ids, where `kind` is `uid` or `gid`. An ordinary user becomes root
    /// inside, and the user's subordinate ids become the other ids.
    fn map(&self, kind: &str, own: u32) -> Result<()> {
        let pid = self.unshare.id();
        if self.started_by_root {
            let file = format!("/proc/{pid}/{kind}_map");
            return fs::write(&file, format!("0 {UNUSED_ID} {IDS}"))
                .with_context(|| format!("write {file}"));
        }
        let program = tools::on_path(&format!("new{kind}map"))
            .with_context(|| format!("install new{kind}map, which Debian has in uidmap"))?;
        let first = first_subordinate_id(&format!("/etc/sub{kind}"))?;
        let numbers = [pid, 0, own, 1, 1, first, IDS - 1].map(|number| number.to_string());
        tools::output(Command::new(program).args(numbers)).map(drop)
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        // `wait` closes the pipe first, and returns once the PID namespace is empty.
        self.unshare.wait().ok();
    }
}

fn util_linux(program: &str) -> Result<PathBuf> {
    tools::on_path(program).with_context(|| format!("install util-linux, for `{program}`"))
}

/// Returns the start of a long enough range that the file grants to the user, by name or number.
fn first_subordinate_id(file: &str) -> Result<u32> {
    let id = |flag| tools::output(Command::new("id").arg(flag));
    let (name, number) = (id("-un")?, id("-u")?);
    let text = fs::read_to_string(file).with_context(|| format!("read {file}"))?;
    let first = text.lines().find_map(|line| {
        let (owner, range) = line.split_once(':')?;
        let (first, count) = range.split_once(':')?;
        let is_ours = owner == name.trim() || owner == number.trim();
        (is_ours && count.parse::<u32>().ok()? >= IDS - 1).then_some(first)
    });
    let first = first.with_context(|| format!("{file} must give {} {IDS} ids", name.trim()))?;
    Ok(first.parse()?)
}
