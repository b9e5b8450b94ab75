//! `kitbag rollback` pins an installation to a stored revision.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::args::installation::InstallationArgs;
use crate::installation::wait::Wait;

#[derive(clap::Args)]
#[command(
    after_help = "The installation stays pinned to the revision until the next `kitbag install`.

Examples:
  kitbag rollback shop
  kitbag rollback shop 3"
)]
pub struct Args {
    #[command(flatten)]
    target: InstallationArgs,

    /// A revision that `kitbag history` lists [default: the one before the active revision]
    revision: Option<u32>,

    #[command(flatten)]
    wait: Wait,
}

pub fn run(args: &Args) -> Result<()> {
    let (output, wait) = (&args.target.output, &args.wait);
    args.target.run(async |installation| {
        let (name, instance) = (&installation.name, installation.get().await?);
        let is_deleting = instance.metadata.deletion_timestamp.is_some();
        ensure!(!is_deleting, "{name} is being uninstalled");
        let record = installation.record(Some(&instance)).await?;
        let stored: Vec<_> = record.revisions.iter().map(|it| it.number).collect();
        let active = record.active_revision().map_or(0, |it| it.number);
        let previous = stored.iter().copied().rfind(|number| *number < active);
        let number = args.revision.or(previous);
        let number = number.with_context(|| format!("{name} has no earlier revision"))?;
        ensure!(
            stored.contains(&number),
            "{name} has no revision {number}; the stored ones are {stored:?}"
        );
        let spec = json!({"pinnedRevision": number});
        let written = installation.patch(&instance, spec).await?;
        (wait.for_rollout(installation, &written, output, json!({}))).await
    })
}
