//! `kitbag manifests`

mod deployment;
mod monitoring;

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use serde_json::{Value, json};

use crate::args::render::dns_label;

/// Of every object that there is only one of.
const NAME: &str = "kitbag";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag manifests --image registry.example/kitbag:1 | kubectl apply --server-side -f -
  kitbag manifests --replicas 2 --monitoring -- --require-service-account")]
pub struct Args {
    /// Print only the CustomResourceDefinitions
    #[arg(long, conflicts_with = "monitoring")]
    crds_only: bool,

    /// Where the controller runs and stores revisions
    #[arg(short, long, value_name = "NS", default_value = "kitbag-system", value_parser = dns_label)]
    namespace: String,

    #[command(flatten)]
    deployment: deployment::Options,

    #[command(flatten)]
    monitoring: monitoring::Options,
}

pub fn run(args: Args) -> Result<()> {
    let crds = kitbag_api::crds().into_iter();
    let mut documents =
        (crds.map(|crd| serde_json::to_string(&crd))).collect::<Result<Vec<_>, _>>()?;
    if !args.crds_only {
        let mut objects = args.deployment.objects(&args.namespace)?;
        objects.extend(
            args.monitoring
                .objects(&args.namespace, &args.deployment.shards)?,
        );
        documents.extend(objects.iter().map(Value::to_string));
    }
    let mut out = BufWriter::new(io::stdout().lock());
    for document in documents {
        writeln!(out, "---")?;
        kitbag_yaml::write(&document, &mut out)?;
    }
    Ok(out.flush()?)
}

/// On every object, and the selector of the pods. A Deployment's selector can never change.
fn labels() -> Value {
    json!({"app.kubernetes.io/name": NAME})
}

fn metadata(namespace: &str, name: &str) -> Value {
    json!({"name": name, "namespace": namespace, "labels": labels()})
}
