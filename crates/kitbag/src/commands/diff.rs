//! `kitbag diff`: what the same `install` would do to the cluster.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::install_request::prepared::Proposal;
use crate::install_request::replacement::Refusal;
use crate::install_request::resolve::InstallRequest;
use crate::installation::handle::Target;
use crate::output::log as terminal;
use crate::output::style::{Style, Tone};
use kitbag_apply::{Change, Effect};
use kitbag_controller::PreviewResult;

/// After this, one object's diff is still right but may not be the shortest.
const DIFF_TIME: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 0 if nothing would change, 1 if something would, and 2 on an error.

Examples:
  kitbag diff shop oci://registry.example/shop:1.3.0 -f prod.yaml
  kitbag diff shop oci://registry.example/shop:1.2.0 --set replicas=3 -o json"
)]
pub struct Args {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    request: InstallRequest,
}

pub fn run(Args { target, request }: Args) -> ExitCode {
    let differs = target.run(async |this| {
        let forecast = match Proposal::new(this, &target.cluster, &request).await? {
            Ok(proposal) => {
                let instance = proposal.write(&this.client.dry_run()).await?;
                proposal.forecast(instance).await?
            }
            Err(Refusal(why)) => PreviewResult {
                refusals: vec![why],
                ..PreviewResult::default()
            },
        };
        for warning in &forecast.warnings {
            terminal::say("warning", warning);
        }
        target
            .output
            .print(&forecast, |style| describe(&forecast, style))?;
        Ok(!forecast.changes.is_empty() || !forecast.refusals.is_empty())
    });
    match differs {
        Ok(differs) => ExitCode::from(u8::from(differs)),
        Err(error) => {
            terminal::say("error", &format!("{error:#}"));
            ExitCode::from(2)
        }
    }
}

fn describe(forecast: &PreviewResult, style: Style) -> String {
    let (mut text, mut counts) = (String::new(), BTreeMap::<_, usize>::new());
    for change in &forecast.changes {
        text += &(heading(change, style) + &hunks(&change.before, &change.after, style));
        *counts.entry(change.effect).or_default() += 1;
    }
    for refusal in &forecast.refusals {
        text += &style.line(Tone::Bad, &format!("refused: {refusal}"));
        *counts.entry(Effect::Refused).or_default() += 1;
    }
    if counts.is_empty() {
        return text;
    }
    for hook in &forecast.hooks {
        text += &style.line(Tone::Note, &format!("run the hook {hook}"));
    }
    let counts = counts.into_iter().map(|(effect, count)| match effect {
        Effect::Conflict => format!("{count} in conflict"),
        Effect::Refused => format!("{count} refused"),
        _ => format!("{count} to {}", verb(effect)),
    });
    text + "\n" + &style.line(Tone::Strong, &counts.collect::<Vec<_>>().join(", "))
}

fn verb(effect: Effect) -> String {
    format!("{effect:?}").to_lowercase()
}

/// One line that says what becomes of an object, and why.
pub fn heading(
    Change {
        id, effect, reason, ..
    }: &Change,
    style: Style,
) -> String {
    let (verb, reason) = (verb(*effect), reason.as_deref().unwrap_or_default());
    match effect {
        Effect::Conflict | Effect::Refused => style.line(Tone::Bad, &format!("{verb}: {reason}")),
        Effect::Spare => style.line(Tone::Busy, &format!("{verb} {id}: {reason}")),
        Effect::Delete => style.line(Tone::Bad, &format!("{verb} {id}")),
        _ => style.line(Tone::Strong, &format!("{verb} {id}")),
    }
}

fn hunks(before: &Value, after: &Value, style: Style) -> String {
    let [before, after] = [before, after].map(|object| {
        let mut text = Vec::new();
        if !object.is_null() {
            kitbag_yaml::write(&object.to_string(), &mut text).expect("memory takes every write");
        }
        String::from_utf8_lossy(&text).into_owned()
    });
    let diff = TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(&before, &after);
    let mut text = String::new();
    for hunk in diff.unified_diff().iter_hunks() {
        text += &style.line(Tone::Note, &hunk.header().to_string());
        for line in hunk.iter_changes() {
            let tone = match line.tag() {
                ChangeTag::Delete => Tone::Bad,
                ChangeTag::Insert => Tone::Good,
                ChangeTag::Equal => Tone::Plain,
            };
            text += &style.line(
                tone,
                &format!("{}{}", line.tag(), line.value().trim_end_matches('\n')),
            );
        }
    }
    text
}
