//! `kitbag push`: packs a bundle as an image and puts it in a registry.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::args::render::RenderOptions;
use crate::cli::block_on;
use crate::commands::plugin::Choice;
use crate::output::log as terminal;
use crate::output::style::{Output, Tone};
use kitbag_bundle::Files;
use kitbag_source::Credentials;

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
    choice: Choice,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    options: RenderOptions,
}

pub fn run(
    Args {
        path,
        target,
        choice,
        output,
        options,
    }: Args,
) -> Result<()> {
    terminal::init_logging();
    ensure!(
        target.starts_with("oci://"),
        "the target must start with oci://, as in oci://registry.example/shop:1.2.0"
    );
    if !choice.is_pulled() {
        options.sources.refuse_keys()?;
    }
    let files = kitbag_source::read_path(&path, options.sources.limits())?;
    let files = bundle_files(files, &choice, &options)?;
    let pushed = block_on(options.images()?.push(files, &target, &Credentials::Docker))??;
    let result = serde_json::json!({"reference": pushed, "digest": pushed.rsplit('@').next()});
    output.print(&result, |style| style.line(Tone::Plain, &pushed))
}

/// The files that belong to the bundle, as the plugin of its format says. In an unknown format,
/// all of them do.
fn bundle_files(files: Files, choice: &Choice, options: &RenderOptions) -> Result<Files> {
    let (runtime, count) = (options.runtime()?, files.paths().count());
    let files = Arc::new(files);
    let plugin = match choice.load(&runtime, options)? {
        // A lone file is the bundle, so no plugin need be compiled to ask.
        None if count > 1 => runtime.recognise(&files).context("detect the format")?,
        chosen => chosen,
    };
    let Some(plugin) = plugin else {
        return Ok(Files::clone(&files));
    };
    let kept = (plugin.files(&files)).context("find the files that belong to the bundle")?;
    let left_out = count - kept.paths().count();
    if left_out > 0 {
        tracing::info!("leaving out {left_out} of {count} files as no part of the bundle");
    }
    Ok(kept)
}
