//! `kitbag plugin install`: points a ProvisionerClass at an image, and waits for the controller.
//!
//! Only what the flags name is changed, so that an upgrade never drops a class's signature check.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{oci_reference, ready};
use crate::args::cluster::Cluster;
use crate::args::render::{Sources, duration};
use crate::cli::block_on;
use kitbag_api::{ProvisionerClass, Reason};
use kitbag_render::builtin_name;
use kitbag_source::Credentials;

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// The class's name, which Bundles give as provisionerClassName
    name: String,

    /// The plugin; a tag is resolved here, and pinned
    #[arg(value_name = "oci://REF", value_parser = oci_reference)]
    image: String,

    /// A Secret of Docker credentials in the controller's namespace
    #[arg(long, value_name = "NAME")]
    pull_secret: Option<String>,

    /// A Secret of trusted cosign keys in the controller's namespace
    #[arg(long, value_name = "NAME")]
    verify_secret: Option<String>,

    /// Let the plugin read objects on the cluster; =false takes that back
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_lookup: Option<bool>,

    /// Do not wait for the controller to load the plugin
    #[arg(long)]
    no_wait: bool,

    /// How long to wait
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    timeout: Duration,

    #[command(flatten)]
    cluster: Cluster,

    #[command(flatten)]
    sources: Sources,
}

pub fn run(args: &Args) -> Result<()> {
    let name = &args.name;
    ensure!(
        builtin_name(name).is_none(),
        "{name} is a built-in class; choose another name"
    );
    let install = async {
        let image = args.pinned_image().await?;
        let client = args.cluster.connect().await?;
        let generation = write(&client, name, args.spec(&image)).await;
        let generation = generation.with_context(|| format!("write ProvisionerClass {name}"))?;
        if args.no_wait {
            return anyhow::Ok(format!("{name} is set to {image}"));
        }
        let waited = tokio::time::timeout(args.timeout, loaded(client, name, generation)).await;
        waited.ok().with_context(|| {
            let time = args.timeout;
            format!("{name} has not loaded after {time:?} (--timeout); is the controller running?")
        })??;
        Ok(format!("{name} is ready, with {image}"))
    };
    Ok(writeln!(io::stdout(), "{}", block_on(install)??)?)
}

impl Args {
    /// The controller resolves a tag only once, so a tag that was pushed again needs its digest.
    async fn pinned_image(&self) -> Result<String> {
        let (images, image) = (self.sources.images()?, &self.image);
        // The registry may be one that only the cluster can reach.
        if image.contains('@') && self.sources.refuse_keys().is_ok() {
            return Ok(image.clone());
        }
        let digest = images
            .resolve_component(image, &Credentials::Docker)
            .await?;
        let tagged = image.split('@').next().unwrap_or(image);
        Ok(format!("{tagged}@{digest}"))
    }

    fn spec(&self, image: &str) -> Value {
        let mut spec = json!({"image": image});
        if let Some(secret) = &self.pull_secret {
            spec["pullSecret"] = json!(secret);
        }
        if let Some(secret) = &self.verify_secret {
            spec["verify"] = json!({"secretName": secret});
        }
        if let Some(lookup) = self.allow_lookup {
            spec["permissions"] = json!({"lookup": lookup});
        }
        spec
    }
}

/// Returns the generation that was written.
async fn write(client: &Client, name: &str, spec: Value) -> Result<Option<i64>> {
    let classes = Api::<ProvisionerClass>::all(client.clone());
    let class = ProvisionerClass::new(name, serde_json::from_value(spec.clone())?);
    // The create goes first: it has the server check the name before that becomes part of a URL.
    let written = match classes.create(&PostParams::default(), &class).await {
        Err(kube::Error::Api(status)) if status.code == 409 => {
            let patch = Patch::Merge(json!({"spec": spec}));
            classes.patch(name, &PatchParams::default(), &patch).await
        }
        created => created,
    };
    Ok(written.map_err(super::refusal)?.metadata.generation)
}

async fn loaded(client: Client, name: &str, generation: Option<i64>) -> Result<()> {
    let classes = Api::<ProvisionerClass>::all(client);
    loop {
        let class = classes.get(name).await.map_err(super::refusal)?;
        match ready(&class).filter(|ready| ready.observed_generation >= generation) {
            Some(ready) if ready.status == "True" => return Ok(()),
            Some(ready) if Reason::LoadFailed.is_of(ready) => {
                bail!(
                    "the controller cannot load {name}, and will keep trying: {}",
                    ready.message
                )
            }
            _ => tokio::time::sleep(POLL).await,
        }
    }
}
