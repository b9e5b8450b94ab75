//! `kitbag manifests`

use std::io::{self, BufWriter, Write};

use anyhow::Result;

use super::yaml;
use crate::api;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print only the CustomResourceDefinitions
    #[arg(long, required = true)]
    crds_only: bool,
}

pub(super) fn run(_: Args) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for crd in api::crds() {
        writeln!(out, "---")?;
        yaml::write(&serde_json::to_string(&crd)?, &mut out)?;
    }
    Ok(out.flush()?)
}
