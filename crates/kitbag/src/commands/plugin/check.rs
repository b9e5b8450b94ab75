//! `kitbag plugin check` loads a component as the controller would, without running it.

use std::path::PathBuf;

use anyhow::Result;
use kitbag_types::Digest;

use crate::args::plugin_file::{PluginFile, is_oci};
use crate::args::render::RenderArgs;
use crate::output::stdout::print_line;

#[derive(clap::Args)]
pub struct Args {
    /// A component's file, or oci://REF
    #[arg(value_name = "FILE")]
    plugin: PathBuf,

    #[command(flatten)]
    render: RenderArgs,
}

pub fn run(Args { plugin, render }: &Args) -> Result<()> {
    if !is_oci(plugin) {
        render.fetch.refuse_verify_key()?;
    }
    let (name, file) = (plugin.display(), PluginFile::read(plugin, render)?);
    file.load(&render.runtime()?)?;
    print_line(&format!("{name} fits the kitbag:provisioner world"))?;
    print_line(&format!("size: {} bytes", file.bytes.len()))?;
    print_line(&format!("digest: {}", Digest::of(&file.bytes)))?;
    for import in file.world()?.imports {
        print_line(&format!("import: {import}"))?;
    }
    Ok(())
}
