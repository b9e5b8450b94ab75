//! Finds the programs that tests need, and installs the pinned ones from conda-forge on first use.
//!
//! A program that cannot be had is an error that says what to install. Nothing is skipped.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};

const TEST_TOOLS: &str = include_str!("../environment.yml");

/// The path of a program from `environment.yml`.
///
/// The pinned build is preferred, because tests compare against its exact behaviour. Without a
/// conda installer, the one on `PATH` is used.
pub fn path(program: &str) -> Result<PathBuf> {
    match environment("tools", TEST_TOOLS) {
        Ok(prefix) => Ok(prefix.join("bin").join(program)),
        Err(error) => on_path(program).ok_or(error.context(format!("`{program}` is not on PATH"))),
    }
}

/// A command for a program from `environment.yml`.
pub fn command(program: &str) -> Result<Command> {
    path(program).map(Command::new)
}

/// The folder of a conda environment made from the text of an environment file.
pub fn environment(name: &str, file: &str) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    file.hash(&mut hasher);
    let prefix = cache()?.join(format!("{name}-{:016x}", hasher.finish()));
    let complete = prefix.join("complete");
    if complete.exists() {
        return Ok(prefix);
    }

    let Some(installer) = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(on_path)
    else {
        bail!("install micromamba, mamba or conda, or else put these on PATH:\n{file}");
    };
    let _lock = lock_cache()?;
    if !complete.exists() {
        eprintln!("installing {name} into {}", prefix.display());
        let spec = prefix.with_extension("yml");
        fs::write(&spec, file)?;
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        let status = Command::new(&installer)
            .args(["env", "create", "--yes", "--quiet", "--prefix"])
            .arg(&prefix)
            .arg("--file")
            .arg(&spec)
            .stdout(io::stderr())
            .status()?;
        ensure!(status.success(), "{} failed: {status}", installer.display());
        File::create(complete)?;
    }
    Ok(prefix)
}

/// A program that conda-forge lacks: the one on `PATH`, or else the one in a Debian package,
/// which is unpacked into the cache. That needs apt, but not root.
pub fn debian(package: &str, program: &str) -> Result<PathBuf> {
    if let Some(path) = on_path(program) {
        return Ok(path);
    }
    (from_debian(package, "usr/bin", program))
        .with_context(|| format!("put `{program}` on PATH; it could not be had through apt"))
}

/// A shared library from a Debian package, which is unpacked into the cache.
pub fn debian_library(package: &str, library: &str) -> Result<PathBuf> {
    let folder = format!("usr/lib/{}-linux-gnu", env::consts::ARCH);
    (from_debian(package, &folder, library))
        .with_context(|| format!("{package} could not be had through apt"))
}

fn from_debian(package: &str, place: &str, file: &str) -> Result<PathBuf> {
    let (root, _lock) = lock_cache()?;
    let path = root.join(file);
    if !path.exists() {
        let folder = tempfile::tempdir_in(&root)?;
        let script = r#"mkdir -p lists/partial; apt="apt-get -qq -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD"
            $apt update && $apt download "$0" && dpkg -x ./*.deb ."#;
        output(
            Command::new("sh")
                .args(["-c", script, package])
                .current_dir(&folder),
        )?;
        fs::rename(folder.path().join(place).join(file), &path)?;
    }
    Ok(path)
}

fn cache() -> Result<PathBuf> {
    Ok(dirs::cache_dir()
        .context("no cache folder")?
        .join("kitbag-dev"))
}

/// Test binaries run side by side; one installs and the others wait.
fn lock_cache() -> Result<(PathBuf, File)> {
    let root = cache()?;
    fs::create_dir_all(&root)?;
    let lock = File::create(root.join("lock"))?;
    lock.lock()?;
    Ok((root, lock))
}

/// A command for promtool.
pub fn promtool() -> Result<Command> {
    debian("prometheus", "promtool").map(Command::new)
}

/// Looks a program up as a shell would.
pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

/// Runs a command to its end and returns its stdout. A failure carries its stderr.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("start {command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {stderr}");
    Ok(String::from_utf8(output.stdout)?)
}

/// The text of a template expression. Helm makes keys, certificates and password files, which
/// spares installing other tools.
pub fn evaluate(expression: &str) -> Result<String> {
    let chart = tempfile::tempdir()?;
    let path = chart.path();
    fs::create_dir(path.join("templates"))?;
    fs::write(
        path.join("Chart.yaml"),
        "{apiVersion: v2, name: a, version: 1.0.0}",
    )?;
    let template = format!("text: |\n{{{{ {expression} | indent 1 }}}}");
    fs::write(path.join("templates/a.yaml"), template)?;
    let rendered = output(command("helm")?.arg("template").arg(path))?;
    let (_, text) = rendered
        .split_once("text: |\n")
        .context("helm printed no text")?;
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}
