//! `kitbag rollback`: pins an installation to a stored revision.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::installation::handle::Target;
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
    target: Target,

    /// One that `kitbag history` lists [default: the one before the present one]
    revision: Option<u32>,

    #[command(flatten)]
    wait: Wait,
}

pub fn run(
    Args {
        target,
        revision,
        wait,
    }: Args,
) -> Result<()> {
    target.run(async |this| {
        let (name, instance) = (&this.name, this.get().await?);
        ensure!(
            instance.metadata.deletion_timestamp.is_none(),
            "{name} is being uninstalled"
        );
        let record = this.record(&instance).await?;
        let kept: Vec<_> = record.revisions.iter().map(|kept| kept.number).collect();
        let present = record.served().map_or(0, |served| served.number);
        let number = revision.or_else(|| kept.iter().copied().rfind(|number| *number < present));
        let number = number.with_context(|| format!("{name} has no earlier revision"))?;
        ensure!(
            kept.contains(&number),
            "{name} has no revision {number}; the stored ones are {kept:?}"
        );
        let pinned = this
            .patch(&instance, json!({"pinnedRevision": number}))
            .await?;
        wait.rollout(this, pinned, &target.output).await
    })
}
