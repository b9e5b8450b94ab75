//! `kitbag plugin check`: loads a component as the controller would, and runs none of it.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;

use super::Wasm;
use crate::args::render::RenderOptions;
use crate::output::log::printable;
use kitbag_types::Digest;

#[derive(clap::Args)]
pub struct Args {
    /// A component's file, or oci://REF
    #[arg(value_name = "FILE")]
    plugin: PathBuf,

    #[command(flatten)]
    options: RenderOptions,
}

pub fn run(Args { plugin, options }: &Args) -> Result<()> {
    if !plugin.to_string_lossy().starts_with("oci://") {
        options.sources.refuse_keys()?;
    }
    let wasm = Wasm::read(plugin, options)?;
    wasm.load(&options.runtime()?)?;
    let mut out = io::stdout().lock();
    let name = printable(&plugin.to_string_lossy());
    writeln!(out, "{name} fits the kitbag:provisioner world")?;
    writeln!(out, "size: {} bytes", wasm.bytes.len())?;
    writeln!(out, "digest: {}", Digest::of(&wasm.bytes))?;
    for import in wasm.world()?.imports {
        writeln!(out, "import: {}", printable(&import))?;
    }
    Ok(())
}
