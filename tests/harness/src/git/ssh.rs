//! OpenSSH's server, with one user, `git`, and host keys of three types.
//!
//! Run as root, sshd wants an account and a folder of its own; run as another user, it lets only
//! that user in. Debian's uid_wrapper and nss_wrapper make it take itself for `git` in both cases,
//! and the machine stays as it is.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{Protocol, Repository, programs};
use crate::process::{Folder, Server};
use crate::registry::Registry;
use crate::tools;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const HOST_KEYS: [&str; 3] = ["ed25519", "ecdsa", "rsa"];
const USER_ID: &str = "4242";

pub struct SshServer {
    _server: Server,
    port: u16,
    folder: Folder,
}

/// Runs ssh-keygen on a file, with the words of `options`. A new key has no passphrase unless
/// they give one.
pub fn keygen(file: &Path, options: &str) -> Result<()> {
    let mut command = Command::new(programs()?.join("ssh-keygen"));
    command.args(["-q", "-N", "", "-f"]).arg(file);
    tools::output(command.args(options.split(' '))).map(drop)
}

impl SshServer {
    pub fn start(protocol: Protocol) -> Result<Self> {
        let (folder, port) = (Folder::new()?, Registry::free_port()?);
        configure(&folder, port, protocol)?;
        // The shell that minds the server must not be disguised too: it would not pass the ids on.
        let mut command = Command::new("env");
        command
            .args(disguise(&folder)?)
            .arg(programs()?.join("sshd"));
        command.args(["-D", "-e", "-f"]).arg(folder.join("config"));
        let server = Server::start(&command, &folder.join("log"))?;
        let deadline = Instant::now() + START_TIMEOUT;
        let started = Self {
            _server: server,
            port,
            folder,
        };
        while !started.log()?.contains("Server listening") {
            if Instant::now() > deadline {
                bail!("sshd did not start:\n{}", started.log()?);
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(started)
    }

    pub fn url(&self, repository: &Repository) -> String {
        let path = repository.path().display();
        format!("ssh://git@127.0.0.1:{}{path}", self.port)
    }

    /// The line of `known_hosts` for its key of this type: `ed25519`, `ecdsa` or `rsa`.
    pub fn known_host(&self, kind: &str) -> Result<String> {
        let key = fs::read_to_string(self.folder.join(format!("{kind}.pub")))?;
        Ok(format!("[127.0.0.1]:{} {key}", self.port))
    }

    /// Makes a private key with these options of ssh-keygen, and lets it in.
    pub fn admit(&self, options: &str) -> Result<String> {
        self.admit_with(options, "")
    }

    /// A private key that is let in, and then never hears from git.
    pub fn admit_to_silence(&self) -> Result<String> {
        self.admit_with("-t ed25519", "command=\"while read -r line; do :; done\" ")
    }

    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(self.folder.join("log"))?)
    }

    fn admit_with(&self, options: &str, restriction: &str) -> Result<String> {
        let folder = tempfile::tempdir()?;
        let key = folder.path().join("key");
        keygen(&key, options)?;
        let public = fs::read_to_string(key.with_extension("pub"))?;
        let mut admitted = File::options()
            .append(true)
            .open(self.folder.join("admitted"))?;
        write!(admitted, "{restriction}{public}")?;
        Ok(fs::read_to_string(key)?)
    }
}

fn configure(folder: &Folder, port: u16, protocol: Protocol) -> Result<()> {
    let mut lines = vec![
        format!("ListenAddress 127.0.0.1:{port}"),
        format!("AuthorizedKeysFile {:?}", folder.join("admitted")),
        format!("SetEnv \"PATH={}\"", programs()?.display()),
        "AuthenticationMethods publickey\nDisableForwarding yes".to_owned(),
        "PerSourcePenalties no\nPidFile none\nStrictModes no".to_owned(),
    ];
    if protocol == Protocol::V2 {
        lines.push("AcceptEnv GIT_PROTOCOL".to_owned());
    }
    for kind in HOST_KEYS {
        let size = if kind == "rsa" { 2048 } else { 256 };
        keygen(&folder.join(kind), &format!("-t {kind} -b {size}"))?;
        lines.push(format!("HostKey {:?}", folder.join(kind)));
    }
    File::create(folder.join("admitted"))?;
    Ok(fs::write(folder.join("config"), lines.join("\n"))?)
}

/// The variables, as `NAME=VALUE`, under which a program takes itself for the user `git`.
fn disguise(folder: &Folder) -> Result<Vec<String>> {
    let home = folder.join("");
    let account = format!("git:x:{USER_ID}:{USER_ID}::{}:/bin/sh\n", home.display());
    fs::write(folder.join("passwd"), account)?;
    fs::write(folder.join("group"), format!("git:x:{USER_ID}:\n"))?;
    let uid = tools::debian_library("libuid-wrapper", "libuid_wrapper.so")?;
    let nss = tools::debian_library("libnss-wrapper", "libnss_wrapper.so")?;
    let mut variables = vec![
        format!("LD_PRELOAD={}:{}", uid.display(), nss.display()),
        format!("NSS_WRAPPER_PASSWD={}", folder.join("passwd").display()),
        format!("NSS_WRAPPER_GROUP={}", folder.join("group").display()),
        "UID_WRAPPER=1".to_owned(),
    ];
    let ids = ["RUID", "EUID", "SUID", "RGID", "EGID", "SGID"];
    variables.extend(ids.map(|id| format!("UID_WRAPPER_INITIAL_{id}={USER_ID}")));
    Ok(variables)
}
