//! `kitbag plugin push`: puts a plugin in a registry, if it is one that would load.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;

use super::{Wasm, oci_reference};
use crate::args::render::RenderOptions;
use crate::cli::block_on;
use kitbag_source::Credentials;

#[derive(clap::Args)]
pub struct Args {
    /// The component
    file: PathBuf,

    /// Where to push it
    #[arg(value_name = "oci://REF", value_parser = oci_reference)]
    target: String,

    #[command(flatten)]
    options: RenderOptions,
}

pub fn run(
    Args {
        file,
        target,
        options,
    }: &Args,
) -> Result<()> {
    options.sources.refuse_keys()?;
    let wasm = Wasm::read(file, options)?;
    wasm.load(&options.runtime()?)?;
    let (images, world) = (options.images()?, wasm.world()?);
    let pushed = block_on(images.push_component(wasm.bytes, world, target, &Credentials::Docker))??;
    Ok(writeln!(io::stdout(), "{pushed}")?)
}
