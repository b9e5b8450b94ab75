//! `kitbag plugin push` checks that a plugin loads, and pushes it to a registry.

use std::path::PathBuf;

use anyhow::Result;
use kitbag_source::Credentials;

use crate::args::parse::oci_reference;
use crate::args::plugin_file::PluginFile;
use crate::args::render::RenderArgs;
use crate::output::stdout;
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Args {
    /// The component's file
    file: PathBuf,

    /// The image to push to
    #[arg(value_name = "oci://REF", value_parser = oci_reference)]
    target: String,

    #[command(flatten)]
    render: RenderArgs,
}

pub fn run(args: &Args) -> Result<()> {
    args.render.fetch.refuse_verify_key()?;
    let file = PluginFile::read(&args.file, &args.render)?;
    file.load(&args.render.runtime()?)?;
    let (fetcher, world) = (args.render.fetch.fetcher()?, file.world()?);
    let push = fetcher.push_component(file.bytes, world, &args.target, &Credentials::Docker);
    stdout::print_line(&block_on(push)?)
}
