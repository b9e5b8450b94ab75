//! `kitbag uninstall`: shows what will go and what will stay, deletes the instance, and waits.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail, ensure};
use serde_json::json;

use crate::commands::diff;
use crate::installation::handle::{Installation, Target, or_warn};
use crate::installation::wait::{Wait, follow};
use crate::output::instance as view;
use crate::output::style::{self as screen, Style, Tone};
use kitbag_api::{BundleInstance, DeletionPolicy};
use kitbag_apply::Change;
use kitbag_controller::{Preview, Record};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag uninstall shop
  kitbag uninstall shop --dry-run
  kitbag uninstall shop --yes --deletion-policy Orphan")]
pub struct Args {
    #[command(flatten)]
    target: Target,

    /// Do not ask, even on a terminal
    #[arg(short, long)]
    yes: bool,

    /// Only show what would go and what would be spared
    #[arg(long)]
    dry_run: bool,

    /// What becomes of the objects [default: the installation's own policy]
    #[arg(long, value_name = "POLICY", ignore_case = true)]
    deletion_policy: Option<DeletionPolicy>,

    #[command(flatten)]
    wait: Wait,
}

pub fn run(args: Args) -> Result<()> {
    let output = &args.target.output;
    args.target.run(async |this| {
        let (name, mut instance) = (&this.name, this.get().await?);
        instance.spec.deletion_policy = args.deletion_policy.unwrap_or(instance.spec.deletion_policy);
        let changes = foresee(this, &instance).await;
        if args.dry_run {
            let changes = changes?;
            let result = json!({"name": name, "uninstalled": false, "changes": changes});
            return output.print(&result, |style| list(&changes, style));
        }
        let changes = or_warn("list what will go", changes);
        screen::tell(&list(changes.as_deref().unwrap_or_default(), Style::of(&io::stderr())));
        if !args.yes && io::stdin().is_terminal() && io::stderr().is_terminal() {
            confirm(name)?;
        }

        if let Some(policy) = args.deletion_policy {
            this.patch(&instance, json!({"deletionPolicy": policy})).await?;
        }
        let was_kept = this.delete_keeper(&instance).await?;
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": instance.metadata.uid}});
        this.client.delete(&this.path(), &options).await?;
        let leaving = this.find().await?.filter(|found| found.metadata.uid == instance.metadata.uid);
        let is_gone = leaving.is_none() || !args.wait.no_wait;
        if let Some(leaving) = leaving.filter(|_| is_gone)
            && let Some(stuck) = follow(this, &leaving).await?
        {
            bail!(view::cause(&stuck));
        }
        if was_kept && !args.wait.no_wait {
            this.await_keeper(&instance).await?;
        }
        or_warn("remove its Bundles", this.remove_spare_bundles(&Record::default()).await);
        let text = format!("{name} is {}uninstalled", if is_gone { "" } else { "being " });
        let result = json!({"name": name, "uninstalled": is_gone, "changes": changes});
        output.print(&result, |style| style.line(Tone::Plain, &text))
    })
}

async fn foresee(this: &Installation, instance: &BundleInstance) -> Result<Vec<Change>> {
    let record = &this.record(instance).await?;
    Ok(Preview {
        instance,
        record,
        storage: this.storage(),
    }
    .uninstall()
    .await?)
}

fn list(changes: &[Change], style: Style) -> String {
    changes
        .iter()
        .map(|change| diff::heading(change, style))
        .collect()
}

fn confirm(name: &str) -> Result<()> {
    screen::tell(&format!("Uninstall {name}? [y/N] "));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
        "cancelled; nothing is changed"
    );
    Ok(())
}
