//! `kitbag install`: stores the values, makes or updates a Bundle and a BundleInstance, and follows
//! the rollout.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::cli::block_on;
use crate::commands::diff;
use crate::install_request::prepared::Proposal;
use crate::install_request::replacement::Refusal;
use crate::install_request::resolve::{InstallRequest, Resolved};
use crate::installation::handle::{self as installation, BUNDLES, Installation, Target, or_warn};
use crate::installation::wait::Wait;
use crate::output::instance as view;
use crate::output::log as terminal;
use crate::output::style as screen;
use crate::output::style::Style;
use kitbag_api::BundleInstance;
use kitbag_apply::{Change, Effect};
use kitbag_controller::Record;

/// A webhook that hangs must not hold up the install that would mend it.
const FORECAST_TIME: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag install shop oci://registry.example/shop:1.2.0 -n prod -f prod.yaml
  kitbag install shop oci://registry.example/shop:1.3.0 -f prod.yaml --rollback-on-failure
  kitbag install shop-staging oci://registry.example/shop:1.3.0 -n staging --release-name shop
  kitbag install shop shop --repo https://charts.example --version 1.3.0 -n prod
  kitbag install shop oci://registry.example/shop:1.3.0 -n prod --dry-run > shop.yaml")]
pub struct Args {
    #[command(flatten)]
    target: Target,

    /// Print the Bundle, the BundleInstance and the Secret of its values, and ask no cluster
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
        let mut proposal = match Proposal::new(this, &args.target.cluster, &args.request).await? {
            Ok(proposal) => proposal,
            Err(Refusal(why)) => bail!(why),
        };
        let secret = choose_values_secret(&mut proposal).await?;
        // First, so that a spec which the server refuses leaves no Bundle and no Secret behind.
        let accepted = proposal.write(&this.client.dry_run()).await?;
        let removals = announce_removals(&proposal, accepted).await;

        // A Secret that is made after this list may be that of an install which is under way.
        let earlier_secrets = this.storage().list_values().await;
        let instance = submit(&proposal, secret.as_ref()).await?;
        let more = json!({"changes": removals});
        let outcome = (args
            .wait
            .rollout_with(this, instance, &args.target.output, more))
        .await;

        let tidying = async {
            let instance = this.get().await?;
            let record = this.record(&instance).await?;
            if removals.is_none() {
                report_departures(&proposal, &record);
            }
            this.remove_spare_bundles(&record).await?;
            // A render of the spec before may be under way, and would then name its Secret.
            let unanswered = (proposal.present.instance.as_ref()).filter(|before| {
                view::status(before).is_none() && view::status(&instance).is_none()
            });
            let specs: Vec<_> = unanswered.into_iter().chain([&instance]).collect();
            remove_spare_values(this, &earlier_secrets?, &specs, &record).await
        };
        or_warn("remove old Bundles and values", tidying.await);
        outcome
    })
}

/// Names the values' Secret in the proposal, and returns it if it has yet to be created.
async fn choose_values_secret(proposal: &mut Proposal<'_>) -> Result<Option<Value>> {
    if proposal.values.is_empty() {
        return Ok(None);
    }
    let (storage, present) = (proposal.this.storage(), &proposal.present);
    let named = (present.instance.as_ref()).and_then(|it| it.spec.values_secret_name.as_ref());
    let served = present.record.as_ref().ok().and_then(Record::served);
    let field = &mut proposal.resolved.fields["valuesSecretName"];
    for name in named
        .into_iter()
        .chain(served.and_then(|it| it.values_secret.as_ref()))
    {
        if (storage.load_values(name).await).is_ok_and(|values| values == proposal.values) {
            *field = json!(name);
            return Ok(None);
        }
    }
    let secret = proposal
        .values
        .to_secret(storage.namespace, &storage.instance)?;
    *field = secret["metadata"]["name"].clone();
    Ok(Some(secret))
}

/// Writes the Secret, the Bundle and the instance. The Secret is taken back if nothing names it.
async fn submit(proposal: &Proposal<'_>, secret: Option<&Value>) -> Result<BundleInstance> {
    let this = proposal.this;
    if let Some(secret) = secret {
        let stored = this.storage().store_values(secret).await;
        stored.context("store the values in the controller's --system-namespace")?;
    }
    let writing = async {
        create_bundle(this, &proposal.resolved).await?;
        proposal.write(&this.client).await
    };
    let written = writing.await;
    if let Some(name) = secret.and_then(|secret| secret["metadata"]["name"].as_str())
        && written.is_err()
    {
        // The write may have been made, and only its answer lost.
        let removing = async {
            let instance = this.find().await?;
            let specs = Vec::from_iter(&instance);
            remove_spare_values(this, &[name.into()], &specs, &Record::default()).await
        };
        or_warn("remove the values again", removing.await);
    }
    written
}

/// Deletes those of `secrets` that no spec and no revision names.
async fn remove_spare_values(
    this: &Installation,
    secrets: &[String],
    specs: &[&BundleInstance],
    record: &Record,
) -> Result<()> {
    let named: Vec<_> = (specs.iter().map(|it| &it.spec.values_secret_name))
        .chain(record.revisions.iter().map(|it| &it.values_secret))
        .flatten()
        .collect();
    for name in secrets.iter().filter(|name| !named.contains(name)) {
        this.storage().delete_values(name).await?;
    }
    Ok(())
}

/// Prints what the rollout will delete, recreate or spare. `None` if that cannot be foreseen.
async fn announce_removals(
    proposal: &Proposal<'_>,
    instance: BundleInstance,
) -> Option<Vec<Change>> {
    let is_empty = |record: &Record| record.inventory.entries().next().is_none();
    if proposal.present.record.as_ref().is_ok_and(is_empty) {
        return Some(Vec::new());
    }
    let forecast = tokio::time::timeout(FORECAST_TIME, proposal.forecast(instance)).await;
    let Ok(Ok(forecast)) = forecast else {
        // The cause is left out, since a plugin's error may quote the values.
        let text =
            "could not foresee what will be deleted; `kitbag diff` with the same flags says why";
        terminal::say("warning", text);
        return None;
    };
    let mut changes = forecast.changes;
    changes.retain(|it| matches!(it.effect, Effect::Recreate | Effect::Delete | Effect::Spare));
    for change in &mut changes {
        (change.before, change.after) = (Value::Null, Value::Null);
        screen::tell(&diff::heading(change, Style::of(&io::stderr())));
    }
    Some(changes)
}

/// Names the objects that were in the inventory before the rollout, and are not in `record`'s.
fn report_departures(proposal: &Proposal<'_>, record: &Record) {
    let ids = |record: &Record| -> BTreeSet<_> {
        let entries = record.inventory.entries().filter(|entry| !entry.hook);
        entries.map(|entry| entry.address.id.clone()).collect()
    };
    let before = proposal
        .present
        .record
        .as_ref()
        .map(ids)
        .unwrap_or_default();
    for id in before.difference(&ids(record)) {
        terminal::say("note", &format!("{id} has been deleted or spared"));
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
    if request.namespace.is_none() {
        resolved.fields["installNamespace"] = json!(block_on(target.cluster.namespace())??);
    }
    let mut secret = None;
    if !resolved.values.is_empty() {
        let made = (resolved.values).to_secret(&target.cluster.system_namespace, &target.name)?;
        resolved.fields["valuesSecretName"] = made["metadata"]["name"].clone();
        secret = Some(made);
    }
    resolved.edit(&mut instance);
    // Whoever applies this Bundle looks after it, so no later install may remove it.
    resolved.bundle["metadata"] = json!({"name": instance["spec"]["bundleName"]});
    let objects: Vec<_> = [Some(resolved.bundle), secret, Some(instance)]
        .into_iter()
        .flatten()
        .collect();
    if target.output.is_json() {
        return target.output.print(
            &json!({"apiVersion": "v1", "kind": "List", "items": objects}),
            |_| String::new(),
        );
    }
    let mut text = Vec::new();
    for object in objects {
        text.extend(b"---\n");
        kitbag_yaml::write(&object.to_string(), &mut text)?;
    }
    screen::print(&text)
}
