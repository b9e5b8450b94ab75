//! Builds the built-in plugins into `crates/kitbag-render/components`, or checks what is there against the source.
//!
//! The bytes depend on the source, `Cargo.lock` and the pinned compiler, and not on where the
//! checkout or cargo's home lies, on the machine, or on the caller's environment.

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs, iter};

use anyhow::{Context, Result, ensure};
use kitbag_harness::tools;
use sha2::{Digest, Sha256};
use wit_component::ComponentEncoder;

const BUILT_IN: [&str; 3] = ["plain", "helm", "registry"];
const TOOLCHAIN: &str = include_str!("../toolchain.yml");
const TARGET: &str = "wasm32-unknown-unknown";
/// Set when cargo runs this program in place of rustc.
const WRAPPER_MARK: &str = "KITBAG_WRAP_RUSTC";
/// This pass of Rust 1.96.0 deletes a comparison whose result is still in use, which miscompiles
/// safe code: <https://github.com/rust-lang/rust/issues/158206>.
const WITHOUT_UNSOUND_PASS: &str = "-Zmir-enable-passes=-SimplifyComparisonIntegral";
const STACK_BYTES: u32 = 8 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Write nothing, and fail if a component differs from its source
    #[arg(long)]
    check: bool,
    /// The plugins to build
    #[arg(value_name = "NAME", value_parser = BUILT_IN, default_values = BUILT_IN)]
    names: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let builder = Builder {
        root: crate::workspace_root()?,
        toolchain: tools::environment("wasm", TOOLCHAIN)?,
    };
    let folder = builder.root.join("crates/kitbag-render/components");
    let mut stale = Vec::new();
    for name in &args.names {
        let component = builder.component(name)?;
        // The host keys its compile cache by this, so that it hashes nothing at start-up.
        let digest = hex::encode(Sha256::digest(&component));
        eprintln!("{name}: {} bytes, sha256:{digest}", component.len());
        for (extension, bytes) in [("wasm", component), ("sha256", digest.into_bytes())] {
            let file = format!("{name}.{extension}");
            let path = folder.join(&file);
            // An untouched file spares the host a rebuild.
            if fs::read(&path).is_ok_and(|present| present == bytes) {
                continue;
            }
            if args.check {
                stale.push(file);
            } else {
                fs::create_dir_all(&folder)?;
                fs::write(&path, bytes).with_context(|| format!("write {}", path.display()))?;
            }
        }
    }
    ensure!(
        stale.is_empty(),
        "out of date in crates/kitbag-render/components: {}; run `cargo xtask plugins`",
        stale.join(", ")
    );
    Ok(())
}

pub fn is_rustc_wrapper() -> bool {
    env::var_os(WRAPPER_MARK).is_some()
}

/// Runs rustc with a crate's name and version as its `-C metadata` and with
/// [`WITHOUT_UNSOUND_PASS`], and exits as rustc did.
///
/// The metadata decides symbol names, and through them the order of the code. Cargo's own is a hash
/// that takes in every build script and macro below the crate, and so the machine's platform.
pub fn wrap_rustc() -> Result<()> {
    let mut arguments: Vec<_> = env::args_os().skip(1).collect();
    let mut rustc = Command::new(arguments.first().context("no compiler to run")?);
    let package =
        env::var("CARGO_PKG_NAME").and_then(|name| Ok((name, env::var("CARGO_PKG_VERSION")?)));
    if let Ok((name, version)) = package
        && arguments.iter().any(|argument| argument == TARGET)
    {
        for argument in &mut arguments {
            if argument.as_encoded_bytes().starts_with(b"metadata=") {
                *argument = format!("metadata={name}@{version}").into();
            }
        }
        // A stable compiler takes a `-Z` flag only with this variable. A build script that tries
        // the compiler must not find it, or its crate would turn to unstable features.
        if env::var_os("CARGO_CRATE_NAME").is_some() {
            arguments.push(WITHOUT_UNSOUND_PASS.into());
            rustc.env("RUSTC_BOOTSTRAP", "1");
        }
    }
    let status = rustc.args(&arguments[1..]).status()?;
    process::exit(status.code().unwrap_or(1))
}

struct Builder {
    root: PathBuf,
    toolchain: PathBuf,
}

impl Builder {
    fn component(&self, name: &str) -> Result<Vec<u8>> {
        let package = format!("kitbag-{name}");
        let target_dir = self.root.join("target/plugins");
        // One package a run, or cargo would unify features between plugins. One crate type, or it
        // would leave out link-time optimisation.
        let status = self
            .cargo()?
            .args(["rustc", "--locked", "--lib", "--crate-type=cdylib"])
            .args([
                "--profile=plugin",
                "--target",
                TARGET,
                "--package",
                &package,
            ])
            .env("CARGO_TARGET_DIR", &target_dir)
            .env("CARGO_ENCODED_RUSTFLAGS", self.rustflags()?)
            .status()?;
        ensure!(
            status.success(),
            "build {package}: cargo ended with {status}"
        );
        let module = target_dir.join(format!("{TARGET}/plugin/kitbag_{name}.wasm"));
        ComponentEncoder::default()
            .validate(true)
            .module(&fs::read(module)?)?
            .encode()
            .with_context(|| format!("wrap {package} as a component"))
    }

    /// The pinned cargo, without the caller's settings that would change its output.
    fn cargo(&self) -> Result<Command> {
        let bin = self.toolchain.join("bin");
        let mut cargo = Command::new(bin.join("cargo"));
        let overrides = ["CARGO_PROFILE_", "CARGO_BUILD_RUST", "RUSTC"];
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if overrides.iter().any(|prefix| text.starts_with(prefix)) {
                cargo.env_remove(name);
            }
        }
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(iter::once(bin.clone()).chain(env::split_paths(&inherited)))?;
        cargo
            .current_dir(&self.root)
            .env("PATH", path)
            .env("RUSTC", bin.join("rustc"))
            .env("RUSTC_WRAPPER", env::current_exe()?)
            .env(WRAPPER_MARK, "1")
            .env("CARGO_INCREMENTAL", "0");
        Ok(cargo)
    }

    fn rustflags(&self) -> Result<String> {
        let flags = [
            "-Ctarget-feature=+simd128,+bulk-memory".to_owned(),
            // Cargo cannot see what the wrapper adds. This has it rebuild when that changes.
            format!("--cfg=wrapper=\"{WITHOUT_UNSOUND_PASS}\""),
            // Big numbers in 32-bit limbs: WASM has no 128-bit product, so RSA gains severalfold.
            "--cfg=cpubits=\"32\"".to_owned(),
            format!("-Clink-arg=-zstack-size={STACK_BYTES}"),
            remap(&self.root, "/checkout"),
            // Of two prefixes that match, the later wins; cargo's home may lie inside the checkout.
            remap(&self.crates_folder()?, "/crates"),
        ];
        Ok(flags.join("\x1f"))
    }

    /// Where cargo unpacks dependencies, whose paths end up in panic messages. The folder's name
    /// varies with cargo's home, a mirror and vendoring, so cargo is asked where one crate lies.
    fn crates_folder(&self) -> Result<PathBuf> {
        let mut cargo = self.cargo()?;
        cargo.args([
            "metadata",
            "--locked",
            "--format-version=1",
            "--filter-platform",
            TARGET,
        ]);
        let metadata: serde_json::Value = serde_json::from_str(&tools::output(&mut cargo)?)?;
        let packages = metadata["packages"].as_array().into_iter().flatten();
        let folder = packages
            .filter(|package| package["name"] == "wit-bindgen")
            .find_map(|package| {
                Path::new(package["manifest_path"].as_str()?)
                    .ancestors()
                    .nth(2)
            });
        folder
            .map(Path::to_owned)
            .context("cargo knows no wit-bindgen")
    }
}

fn remap(from: &Path, to: &str) -> String {
    format!("--remap-path-prefix={}={to}", from.display())
}
