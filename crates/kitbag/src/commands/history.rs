//! `kitbag history`: the revisions that are kept of an installation.

use anyhow::Result;
use serde_json::json;

use crate::installation::handle::Target;
use crate::output::instance as view;
use crate::output::style::Tone;
use kitbag_api::{BundleInstance, InstancePhase};
use kitbag_controller::Record;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag history shop
  kitbag history shop -o json")]
pub struct Args {
    #[command(flatten)]
    target: Target,
}

pub fn run(Args { target }: Args) -> Result<()> {
    target.run(async |this| {
        let instance = this.get().await?;
        let record = this.record(&instance).await?;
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
            rows.push(vec![
                (Tone::Plain, revision.number.to_string()),
                (tone, state.into()),
                (
                    Tone::Plain,
                    revision.version.clone().unwrap_or_else(|| "-".into()),
                ),
                (Tone::Plain, view::age(revision.created)),
                (Tone::Faint, revision.bundle_name.clone()),
            ]);
        }
        target.output.print(&items, |style| {
            style.table(&["REVISION", "STATUS", "VERSION", "AGE", "BUNDLE"], rows)
        })
    })
}

fn state(instance: &BundleInstance, record: &Record, number: u32) -> (Tone, &'static str) {
    let has_failed = instance
        .status
        .as_ref()
        .is_some_and(|status| status.phase == InstancePhase::Error);
    let is_served = record
        .served()
        .is_some_and(|served| served.number == number);
    match record.rolling() {
        Some(_) if is_served && has_failed => (Tone::Bad, "Failed"),
        Some(_) if is_served => (Tone::Busy, "Deploying"),
        None if is_served => (Tone::Good, "Deployed"),
        _ if record
            .rejected
            .as_ref()
            .is_some_and(|rejected| rejected.revision == number) =>
        {
            (Tone::Bad, "Failed")
        }
        _ if record.healthy == Some(number) => (Tone::Plain, "LastHealthy"),
        _ => (Tone::Faint, "Superseded"),
    }
}
