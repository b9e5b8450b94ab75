//! `kitbag manifests` prints the CRDs and the objects that run the controller.

mod deployment;
mod monitoring;

use anyhow::Result;
use serde_json::Value;

use crate::args::parse::dns_label;
use crate::output::stdout;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag manifests --image registry.example/kitbag:1 | kubectl apply --server-side -f -
  kitbag manifests --replicas 2 --monitoring -- --require-service-account")]
pub struct Args {
    /// Print only the CustomResourceDefinitions
    #[arg(long, conflicts_with = "monitoring")]
    crds_only: bool,

    /// The namespace in which the controller runs and stores revisions
    #[arg(short, long, value_name = "NS", default_value = "kitbag-system", value_parser = dns_label)]
    namespace: String,

    #[command(flatten)]
    deployment: deployment::Options,

    #[command(flatten)]
    monitoring: monitoring::Options,
}

pub fn run(args: &Args) -> Result<()> {
    let crds = kitbag_api::crds();
    let mut documents = (crds.iter().map(serde_json::to_string)).collect::<Result<Vec<_>, _>>()?;
    if !args.crds_only {
        let (namespace, shards) = (&args.namespace, &args.deployment.shards);
        let mut objects = args.deployment.objects(namespace)?;
        objects.extend(args.monitoring.objects(namespace, shards)?);
        documents.extend(objects.iter().map(Value::to_string));
    }
    stdout::print_yaml(documents)
}
