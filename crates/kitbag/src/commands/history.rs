//! `kitbag history` lists the stored revisions of an installation.

use anyhow::Result;
use kitbag_api::{BundleInstance, InstancePhase};
use kitbag_lifecycle::Record;
use serde_json::json;

use crate::args::installation::InstallationArgs;
use crate::output::instance::{age, or_dash};
use crate::output::style::Tone;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag history shop
  kitbag history shop -o json")]
pub struct Args {
    #[command(flatten)]
    target: InstallationArgs,
}

pub fn run(Args { target }: &Args) -> Result<()> {
    target.run(async |installation| {
        let instance = installation.get().await?;
        let record = installation.record(Some(&instance)).await?;
        let (mut items, mut rows) = (Vec::new(), Vec::new());
        for revision in &record.revisions {
            let (tone, state) = state(&instance, &record, revision.number);
            items.push(json!({
                "revision": revision.number,
                "status": state,
                "version": revision.version,
                "created": revision.created,
                "bundle": revision.bundle_name,
                "digest": revision.digest,
            }));
            rows.push([
                (Tone::Plain, revision.number.to_string()),
                (tone, state.into()),
                or_dash(revision.version.as_ref()),
                (Tone::Plain, age(revision.created)),
                (Tone::Faint, revision.bundle_name.clone()),
            ]);
        }
        let headings = ["REVISION", "STATUS", "VERSION", "AGE", "BUNDLE"];
        (target.output).print(&items, |style| style.table(headings, rows))
    })
}

fn state(instance: &BundleInstance, record: &Record, number: u32) -> (Tone, &'static str) {
    let has_failed = (instance.status.as_ref()).is_some_and(|it| it.phase == InstancePhase::Error);
    let is_active = record
        .active_revision()
        .is_some_and(|it| it.number == number);
    let was_rejected = (record.rejected.as_ref()).is_some_and(|it| it.revision == number);
    match record.rolling() {
        Some(_) if is_active && has_failed => (Tone::Bad, "Failed"),
        Some(_) if is_active => (Tone::Busy, "Deploying"),
        None if is_active => (Tone::Good, "Deployed"),
        _ if was_rejected => (Tone::Bad, "Failed"),
        _ if record.healthy == Some(number) => (Tone::Plain, "LastHealthy"),
        _ => (Tone::Faint, "Superseded"),
    }
}
