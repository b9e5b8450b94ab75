//! `kitbag uninstall` lists what will be deleted and kept, deletes the instance, and waits.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail, ensure};
use kitbag_api::{BundleInstance, DeletionPolicy};
use kitbag_apply::Change;
use kitbag_instance::Preview;
use kitbag_lifecycle::Record;
use kube::ResourceExt;
use serde_json::json;

use crate::args::cluster::InstallationArgs;
use crate::installation::wait::{Wait, until_ended};
use crate::installation::{Installation, api};
use crate::output::changes::list;
use crate::output::stderr::{self, or_warn};
use crate::summary;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag uninstall shop
  kitbag uninstall shop --dry-run
  kitbag uninstall shop --yes --deletion-policy Orphan")]
pub struct Args {
    #[command(flatten)]
    target: InstallationArgs,

    /// Do not ask for confirmation, even on a terminal
    #[arg(short, long)]
    yes: bool,

    /// Only show which objects would be deleted and which would be kept
    #[arg(long)]
    dry_run: bool,

    /// What happens to the objects [default: the installation's own policy]
    #[arg(long, value_name = "POLICY", ignore_case = true)]
    deletion_policy: Option<DeletionPolicy>,

    #[command(flatten)]
    wait: Wait,
}

pub fn run(args: &Args) -> Result<()> {
    let (name, output) = (&args.target.name, &args.target.output);
    args.target.run(async |installation| {
        let mut instance = installation.get().await?;
        if let Some(policy) = args.deletion_policy {
            instance.spec.deletion_policy = policy;
        }
        let changes = preview(installation, &instance).await;
        if args.dry_run {
            let changes = changes?;
            let result = json!({"name": name, "uninstalled": false, "changes": changes});
            return output.print(&result, |style| list(&changes, style));
        }
        let changes = or_warn("list what will be deleted", changes);
        stderr::print(|style| list(changes.as_deref().unwrap_or_default(), style));
        if !args.yes && io::stdin().is_terminal() && io::stderr().is_terminal() {
            confirm(name)?;
        }

        if let Some(policy) = args.deletion_policy {
            let spec = json!({"deletionPolicy": policy});
            installation.patch(&instance, spec).await?;
        }
        let is_gone = delete(installation, &instance, !args.wait.no_wait).await?;
        let cleanup = installation.delete_unused_bundles(&Record::default()).await;
        or_warn("remove the installation's Bundles", cleanup);
        let being = if is_gone { "" } else { "being " };
        let result = json!({"name": name, "uninstalled": is_gone, "changes": changes});
        output.print_line(&result, &format!("{name} is {being}uninstalled"))
    })
}

/// Deletes the instance and any BundleDeployment that owns it. Returns whether the instance is gone.
async fn delete(target: &Installation, instance: &BundleInstance, wait: bool) -> Result<bool> {
    let had_owner = target.delete_owner(instance).await?;
    let (path, options) = (target.path(), api::delete_options(instance.uid()));
    target.client.delete(&path, &options).await?;
    let deleting = target.refresh(instance).await?;
    if !wait {
        return Ok(deleting.is_none());
    }
    if let Some(deleting) = deleting
        && let Some(stuck) = until_ended(target, &deleting).await?
    {
        bail!(summary::message(&stuck));
    }
    if had_owner {
        target.wait_for_owner_deletion(instance).await?;
    }
    Ok(true)
}

async fn preview(installation: &Installation, instance: &BundleInstance) -> Result<Vec<Change>> {
    let preview = Preview {
        instance,
        record: &installation.record(Some(instance)).await?,
        storage: installation.storage(),
    };
    Ok(preview.uninstall().await?)
}

fn confirm(name: &str) -> Result<()> {
    stderr::print(|_| format!("Uninstall {name}? [y/N] "));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    let is_yes = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    ensure!(is_yes, "cancelled; nothing was changed");
    Ok(())
}
