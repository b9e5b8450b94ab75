//! `kitbag plugin list`: the built-in classes, and the cluster's ProvisionerClasses.

use std::io::{self, Write};

use anyhow::{Context, Result};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::ready;
use crate::args::cluster::Cluster;
use crate::cli::block_on;
use crate::output::log::printable;
use kitbag_api::ProvisionerClass;
use kitbag_render::Runtime;

type Row = [String; 5];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: Cluster,
}

pub fn run(args: &Args) -> Result<()> {
    let classes = block_on(async {
        let classes = Api::<ProvisionerClass>::all(args.cluster.connect().await?);
        let listed = classes.list(&ListParams::default()).await;
        listed
            .map_err(super::refusal)
            .context("list the ProvisionerClasses")
    })??;
    let mut rows = vec![["NAME", "READY", "LOOKUP", "IMAGE", "MESSAGE"].map(String::from)];
    let builtin = |name| [name, "True", "true", "built in", ""].map(String::from);
    rows.extend(Runtime::builtin_names().into_iter().map(builtin));
    rows.extend(classes.iter().map(row));

    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths = [0, 1, 2, 3].map(width);
    let mut out = io::stdout().lock();
    for row in &rows {
        let cells = (row.iter().zip(widths)).map(|(cell, width)| format!("{cell:width$}   "));
        let line = cells.collect::<String>() + &row[4];
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

fn row(class: &ProvisionerClass) -> Row {
    let ready = ready(class).filter(|ready| ready.observed_generation == class.metadata.generation);
    [
        class.name_any().as_str(),
        ready.map_or("Unknown", |ready| ready.status.as_str()),
        class.spec.permissions.lookup.to_string().as_str(),
        class.spec.image.as_str(),
        ready.map_or("", |ready| ready.message.as_str()),
    ]
    .map(printable)
}
