//! `kitbag push`: packs a bundle as an image and puts it in a registry.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::options::Sources;
use super::screen::{Output, Tone};
use super::{block_on, terminal};
use crate::source::{self, Credentials};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag push ./chart oci://registry.example/shop:1.2.0
  kustomize build . | kitbag push - oci://registry.example/shop:1.2.0 -o json")]
pub struct Args {
    /// A folder, a .tgz or .tar, one file, or - for standard input
    path: PathBuf,

    /// Where to push it
    #[arg(value_name = "oci://REF")]
    target: String,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    sources: Sources,
}

pub fn run(
    Args {
        path,
        target,
        output,
        sources,
    }: Args,
) -> Result<()> {
    terminal::init_logging();
    ensure!(
        target.starts_with("oci://"),
        "the target must start with oci://, as in oci://registry.example/shop:1.2.0"
    );
    sources.refuse_keys()?;
    let files = source::read_path(&path, sources.limits())?;
    let pushed = block_on(sources.images()?.push(files, &target, &Credentials::Docker))??;
    let result = serde_json::json!({"reference": pushed, "digest": pushed.rsplit('@').next()});
    output.print(&result, |style| style.line(Tone::Plain, &pushed))
}
