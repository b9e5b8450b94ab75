//! Tests the git source against git's own server programs and OpenSSH.

mod access;
mod cluster;
mod commands;
mod content;
mod refs;

use std::fs;
use std::path::Path;
use std::process::Command;

use kitbag_harness::git::{HttpServer, Protocol, Repository, SshServer};
use kitbag_test_support::assert_has;
use kitbag_test_support::kitbag_binary;
use kitbag_test_support::objects::config_map;
use serde_json::Value;
use tempfile::TempDir;

/// Writes a manifest whose one ConfigMap has this value.
fn write(repository: &Repository, path: &str, value: &str) {
    let name = Path::new(path).file_stem().unwrap().to_str().unwrap();
    (repository.write(path, config_map(name, value).to_string())).unwrap();
}

/// Commits `deploy/a.yaml` with this value, and returns the commit.
fn release(repository: &Repository, value: &str) -> String {
    write(repository, "deploy/a.yaml", value);
    repository.commit().unwrap()
}

fn serve(repository: &Repository) -> HttpServer {
    HttpServer::start(repository, Protocol::V2).unwrap()
}

/// A user who runs `kitbag render`, with a home directory and with no program on the PATH.
struct User(TempDir);

impl User {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join(".ssh")).unwrap();
        Self(home)
    }

    fn of(server: &SshServer) -> Self {
        let user = Self::new();
        user.keep("id_ed25519", &server.authorize_key("-t ed25519").unwrap());
        user.keep("known_hosts", &server.known_host("ed25519").unwrap());
        user
    }

    fn keep(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(".ssh").join(name), text).unwrap();
    }

    /// Returns the values of the rendered ConfigMaps, or the error.
    fn render(&self, url: &str, flags: &str) -> Result<Vec<String>, String> {
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
        let mut command = Command::new(kitbag_binary());
        command.env_clear().env("HOME", self.0.path());
        command.env("KITBAG_CACHE_DIR", cache);
        command.args(["render", url, "-o=json"]);
        if !flags.contains("--provisioner") && !flags.contains("--plugin") {
            command.arg("--provisioner=plain");
        }
        let output = command.args(flags.split_whitespace()).output().unwrap();
        if !output.status.success() {
            return Err(String::from_utf8(output.stderr).unwrap());
        }
        let list: Value = serde_json::from_slice(&output.stdout).unwrap();
        let value = |item: &Value| item["data"]["key"].as_str().unwrap().to_owned();
        Ok(list["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(value)
            .collect())
    }

    #[track_caller]
    fn gets(&self, url: &str, flags: &str, values: &[&str]) {
        match self.render(url, flags) {
            Ok(rendered) => assert_eq!(rendered, values, "{url} {flags}"),
            Err(error) => panic!("{url} {flags}: {error}"),
        }
    }

    #[track_caller]
    fn fails(&self, url: &str, flags: &str, parts: &[&str]) -> String {
        let error = self.render(url, flags).expect_err(flags);
        assert_has(&error, parts);
        error
    }
}

/// Returns bytes that do not compress.
fn noise(size: usize) -> Vec<u8> {
    let mut state = size as u64;
    let next = || {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 56) as u8
    };
    std::iter::repeat_with(next).take(size).collect()
}
