//! `kitbag install`: makes or updates a Bundle and a BundleInstance, and follows the rollout.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::follow::Wait;
use super::installation::{self, BUNDLES, Installation, Target, or_warn};
use super::request::{InstallRequest, Resolved};
use super::{block_on, screen, terminal, yaml};
use crate::plugin::builtin_name;

const CLASSES: &str = "/apis/core.rukpak.io/v1alpha1/provisionerclasses";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag install shop oci://registry.example/shop:1.2.0 -n prod -f prod.yaml
  kitbag install shop oci://registry.example/shop:1.3.0 -f prod.yaml --rollback-on-failure
  kitbag install shop shop --repo https://charts.example --version 1.3.0 -n prod
  kitbag install shop oci://registry.example/shop:1.3.0 -n prod --dry-run > shop.yaml")]
pub struct Args {
    #[command(flatten)]
    target: Target,

    /// Print the Bundle and the BundleInstance, and ask no cluster
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    wait: Wait,

    #[command(flatten)]
    request: InstallRequest,
}

pub fn run(args: Args) -> Result<()> {
    if args.dry_run {
        return print_objects(&args);
    }
    args.target.run(async |this| {
        this.ensure_no_keeper().await?;
        let resolved = args
            .request
            .resolve(&this.name, &this.bundle().await?)
            .await?;
        if builtin_name(&resolved.class).is_none() {
            this.class(&resolved.class).await?;
        }
        let had_values = this
            .find()
            .await?
            .is_some_and(|old| old.spec.config.is_some());
        // First, so that a spec which the server refuses leaves no Bundle behind.
        this.write(&this.client.dry_run(), |spec| resolved.edit(spec))
            .await?;
        create_bundle(this, &resolved).await?;
        let instance = this.write(&this.client, |spec| resolved.edit(spec)).await?;
        if had_values && !resolved.has_values() {
            terminal::say(
                "warning",
                "no values are given, so those of the last install are dropped",
            );
        }
        let outcome = args.wait.rollout(this, instance, &args.target.output).await;
        let tidying = async {
            this.remove_spare_bundles(&this.record(&this.get().await?).await?)
                .await
        };
        or_warn("remove old Bundles", tidying.await);
        outcome
    })
}

impl Installation {
    pub async fn class(&self, name: &str) -> Result<crate::api::ProvisionerClass> {
        installation::get(&self.client, &format!("{CLASSES}/{name}")).await?.with_context(|| {
            format!("there is no provisioner class {name:?}; the built-in ones are helm, registry and plain")
        })
    }
}

async fn create_bundle(this: &Installation, Resolved { bundle, .. }: &Resolved) -> Result<()> {
    match this.client.create(BUNDLES, bundle).await {
        Err(error) if error.is_race() => {
            let name = bundle["metadata"]["name"].as_str().unwrap_or_default();
            let found: Option<Value> =
                installation::get(&this.client, &format!("{BUNDLES}/{name}")).await?;
            ensure!(
                found.is_some_and(|found| found["spec"] == bundle["spec"]),
                "a Bundle named {name} exists, with other content"
            );
            Ok(())
        }
        created => created.map(drop).context("create the Bundle"),
    }
}

fn print_objects(
    Args {
        target, request, ..
    }: &Args,
) -> Result<()> {
    terminal::init_logging();
    let mut resolved = block_on(request.resolve(&target.name, &Value::Null))??;
    let mut instance = installation::blank_instance(&target.name);
    resolved.edit(&mut instance["spec"]);
    // Whoever applies this Bundle looks after it, so no later install may remove it.
    resolved.bundle["metadata"] = json!({"name": instance["spec"]["bundleName"]});
    let objects = [resolved.bundle, instance];
    if target.output.is_json() {
        return target.output.print(
            &json!({"apiVersion": "v1", "kind": "List", "items": objects}),
            |_| String::new(),
        );
    }
    let mut text = Vec::new();
    for object in objects {
        text.extend(b"---\n");
        yaml::write(&object.to_string(), &mut text)?;
    }
    screen::print(&text)
}
