//! `cargo xtask install-check` installs kitbag outside the checkout, from git and from its packages,
//! and renders a chart with each copy.
//!
//! Both are debug builds that take every third-party crate from the build of the tests.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use kitbag_harness::tools;
use serde_json::{Value, json};

use crate::cargo;
use crate::install::{self, Args};

pub fn run() -> Result<()> {
    let mut tests = cargo::test(&[
        "--test",
        "cli",
        "--no-run",
        "--message-format=json-render-diagnostics",
    ])?;
    let tested = tools::output(tests.stderr(Stdio::inherit()))?;
    for (route, install) in [
        ("git", from_git as fn(&Args) -> _),
        ("its packages", install::from_packages),
    ] {
        let scratch = tempfile::tempdir()?;
        let root = scratch.path().to_owned();
        install(&Args { root, debug: true })
            .and_then(|installed| check_shared_crates(&installed, &tested))
            .and_then(|()| check_render(scratch.path()))
            .with_context(|| format!("install kitbag from {route}"))?;
        eprintln!("kitbag installs from {route}, and renders examples/helm");
    }
    Ok(())
}

/// Commits the tracked files, as they are now, to a new repository and installs from its URL.
fn from_git(args: &Args) -> Result<String> {
    let (root, repository) = (crate::workspace_root()?, tempfile::tempdir()?);
    let tracked = tools::output(
        Command::new("git")
            .current_dir(&root)
            .args(["ls-files", "-z"]),
    )?;
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(&root)
            .env("GIT_DIR", repository.path())
            .env("GIT_WORK_TREE", &root)
            // A git hook that runs this task sets the variable to the checkout's index.
            .env_remove("GIT_INDEX_FILE")
            // The user's settings might sign the commit or run hooks.
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .args([
                "-c",
                "user.name=kitbag",
                "-c",
                "user.email=kitbag@example.com",
            ]);
        tools::output(git.args(arguments))
    };
    git(&["init"])?;
    let add = ["update-index", "--add", "--remove", "--"].into_iter();
    git(&add
        .chain(tracked.split_terminator('\0'))
        .collect::<Vec<_>>())?;
    git(&["commit", "--message=Copy the working tree"])?;

    let url = format!("file://{}", repository.path().display());
    // Debug information for kitbag's own crates would only slow the build down.
    let arguments = [
        "install",
        "--git",
        &url,
        "kitbag",
        "--config=profile.dev.debug=false",
    ];
    install::install(cargo::command()?.args(arguments), args)
}

/// Fails if an install has used a third-party crate that the build of the tests does not have.
fn check_shared_crates(installed: &str, tested: &str) -> Result<()> {
    let (installed, tested) = (third_party_crates(installed), third_party_crates(tested));
    ensure!(!installed.is_empty(), "cargo reported no third-party crate");
    let others = installed
        .iter()
        .filter(|(files, _)| !tested.contains_key(*files));
    let lines = others.map(|(_, artifact)| {
        let (id, features) = (&artifact["package_id"], &artifact["features"]);
        let same = tested.values().filter(|other| other["package_id"] == *id);
        let expected: Value = same.map(|other| other["features"].clone()).collect();
        format!("\n  {id} has {features}; in the tests it has {expected}")
    });
    let lines: String = lines.collect();
    ensure!(
        lines.is_empty(),
        "these crates were built differently for the tests. Where their features differ, turn on the \
         missing ones in crates/kitbag-features; the other crates only depend on those:{lines}"
    );
    Ok(())
}

/// Picks the crates from a registry out of cargo's JSON messages. The key is a crate's files, whose
/// names hash its features, its profile and those of its dependencies.
fn third_party_crates(messages: &str) -> BTreeMap<String, Value> {
    let messages = messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    messages
        .filter(|message| message["reason"] == "compiler-artifact")
        .filter(|artifact| {
            (artifact["package_id"].as_str()).is_some_and(|id| id.starts_with("registry+"))
        })
        .map(|artifact| (artifact["filenames"].to_string(), artifact))
        .collect()
}

/// Renders examples/helm with the kitbag in `root`. Its cache is empty, so it compiles its own plugin.
fn check_render(root: &Path) -> Result<()> {
    let mut kitbag = Command::new(root.join("bin/kitbag"));
    kitbag
        .current_dir(root)
        .env("KITBAG_CACHE_DIR", root.join("cache"))
        .args(["render", "--name=shop", "--set=replicas=3", "--output=json"])
        .arg(crate::workspace_root()?.join("examples/helm"));
    let list: Value = serde_json::from_str(&tools::output(&mut kitbag)?)?;
    let objects = &list["items"];
    let kinds = objects
        .as_array()
        .into_iter()
        .flatten()
        .map(|object| &object["kind"]);
    let found = json!([
        kinds.collect::<Vec<_>>(),
        objects[1]["data"]["index.html"],
        objects[3]["spec"]["replicas"]
    ]);
    let expected = json!([
        ["Secret", "ConfigMap", "Service", "Deployment"],
        "Hello from shop",
        3
    ]);
    ensure!(found == expected, "the render gave {found}, not {expected}");
    Ok(())
}
