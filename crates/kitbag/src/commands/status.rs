//! `kitbag status`: a table of installations, or one with its objects.

use anyhow::Result;
use kube::ResourceExt;

use crate::args::cluster::Cluster;
use crate::cli::block_on;
use crate::installation::handle::{self as installation, INSTANCES, Installation};
use crate::output::instance as view;
use crate::output::log as terminal;
use crate::output::style::{Output, Style, Tone};
use kitbag_api::{BundleInstance, shorten};
use kitbag_client::Client;

/// Of a message in the table. The view of one installation has all of it.
const MESSAGE_WIDTH: usize = 100;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag status
  kitbag status shop
  kitbag status shop -o json | jq .ready")]
pub struct Args {
    /// Show this installation and its objects [default: list all]
    #[arg(value_parser = installation::name)]
    name: Option<String>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    cluster: Cluster,
}

pub fn run(
    Args {
        name,
        output,
        cluster,
    }: Args,
) -> Result<()> {
    terminal::init_logging();
    block_on(async {
        if let Some(name) = name {
            let instance = Installation::open(&cluster, &name).await?.get().await?;
            return output.print(&view::summary(&instance), |style| tree(&instance, style));
        }
        let all = installation::list(&Client::new(cluster.connect().await?), INSTANCES).await?;
        let summaries: Vec<_> = all.iter().map(view::summary).collect();
        output.print(&summaries, |style| table(&all, style))
    })?
}

fn tree(instance: &BundleInstance, style: Style) -> String {
    let mut text = view::headline(instance, style) + &view::objects(instance, usize::MAX, style);
    for (index, warning) in view::warnings(instance).iter().enumerate() {
        text += if index == 0 { "\n" } else { "" };
        text += &style.line(Tone::Busy, &format!("warning: {warning}"));
    }
    let cause = view::cause(instance);
    if !cause.is_empty() {
        text += &format!("\n{}", style.line(view::state(instance).0, &cause));
    }
    if view::status(instance).is_none() {
        text += &style.line(
            Tone::Plain,
            &format!("If none is running, {}.", installation::HOW_TO_START),
        );
    }
    text
}

fn table(instances: &[BundleInstance], style: Style) -> String {
    let row = |instance: &BundleInstance| {
        let revision = instance.status.as_ref().and_then(|status| status.revision);
        let plain = |text: Option<String>| (Tone::Plain, text.unwrap_or_else(|| "-".into()));
        vec![
            (Tone::Plain, instance.name_any()),
            (Tone::Plain, instance.spec.install_namespace.clone()),
            plain(view::version(instance).map(Into::into)),
            plain(revision.map(|number| number.to_string())),
            view::state(instance),
            plain(instance.creation_timestamp().map(|time| view::age(time.0))),
            (Tone::Plain, shorten(&view::cause(instance), MESSAGE_WIDTH)),
        ]
    };
    let headings = [
        "NAME",
        "NAMESPACE",
        "VERSION",
        "REVISION",
        "STATUS",
        "AGE",
        "MESSAGE",
    ];
    style.table(&headings, instances.iter().map(row).collect())
}
