//! `kitbag plugin list` prints the built-in classes and the cluster's ProvisionerClasses.

use std::io;

use anyhow::{Context, Result};
use kitbag_api::ProvisionerClass;
use kitbag_render::Runtime;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::class::{explain, ready};
use crate::args::cluster::ClusterArgs;
use crate::output::stdout;
use crate::output::style::{Style, Tone};
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let classes = block_on(async {
        let classes = Api::<ProvisionerClass>::all(args.cluster.connect(None).await?);
        let listed = classes.list(&ListParams::default()).await.map_err(explain);
        listed.context("list the ProvisionerClasses")
    })?;
    let builtin = |name| [name, "True", "true", "built in", ""].map(String::from);
    let rows = (kitbag_render::builtin_names().map(builtin))
        .chain(classes.iter().map(row))
        .map(|row| row.map(|text| (Tone::Plain, text)));
    let headings = ["NAME", "READY", "LOOKUP", "IMAGE", "MESSAGE"];
    stdout::print(Style::of(&io::stdout()).table(headings, rows))
}

fn row(class: &ProvisionerClass) -> [String; 5] {
    let ready = ready(class).filter(|ready| ready.observed_generation == class.metadata.generation);
    [
        class.name_any(),
        ready.map_or("Unknown", |ready| &ready.status).into(),
        class.spec.permissions.lookup.to_string(),
        class.spec.image.clone(),
        ready.map_or("", |ready| &ready.message).into(),
    ]
}
