//! Follows a rollout or an uninstall to its end, and notices when no controller is at work.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use crate::installation::handle::{
    self as installation, API_VERSION, BUNDLES, HOW_TO_START, INSTALLED_FOR, Installation, or_warn,
};
use crate::output::instance as view;
use crate::output::log as terminal;
use crate::output::style::{self as screen, Output, Redrawn, Style, Tone};
use kitbag_api::{BundleInstance, ConditionKind, InstanceStatus};

/// How long a change may go unanswered before the controller is looked for, and then for how long.
const SILENCE: Duration = Duration::from_secs(3);
const PROBE: Duration = Duration::from_secs(12);
/// Beyond the instance's timeout, which starts only after the pull and the render.
const GRACE: Duration = Duration::from_secs(150);
const OUTAGE: Duration = Duration::from_secs(30);
/// Few enough for a small window, since a line that has scrolled off cannot be redrawn.
const LIVE_OBJECTS: usize = 12;

#[derive(clap::Args)]
pub struct Wait {
    /// Return once the cluster has the request
    #[arg(long)]
    pub no_wait: bool,
}

impl Wait {
    /// Follows the rollout that `written` asks for, and prints how it ended.
    pub async fn rollout(
        &self,
        this: &Installation,
        written: BundleInstance,
        output: &Output,
    ) -> Result<()> {
        self.rollout_with(this, written, output, json!({})).await
    }

    /// The same, with more fields for the result in JSON.
    pub async fn rollout_with(
        &self,
        this: &Installation,
        written: BundleInstance,
        output: &Output,
        more: Value,
    ) -> Result<()> {
        let name = &this.name;
        let summary = |instance: &BundleInstance| {
            let mut summary = view::summary(instance);
            kitbag_values::merge(&mut summary, more);
            summary
        };
        if self.no_wait {
            let text = format!("{name} is submitted; `kitbag status {name}` shows how it goes");
            return output.print(&summary(&written), |style| style.line(Tone::Plain, &text));
        }
        let Some(instance) = follow(this, &written).await? else {
            bail!("{name} was uninstalled meanwhile");
        };
        let failure = view::status(&instance).and_then(|status| {
            let ready = ConditionKind::Ready.find(&status.conditions)?;
            (ready.status != "True").then(|| format!("{}: {}", ready.reason, ready.message))
        });
        let mut notes = None;
        if failure.is_none() {
            notes = or_warn("read the notes", read_notes(this, &instance).await).flatten();
        }
        let mut summary = summary(&instance);
        summary["notes"] = json!(notes);
        output.print(&summary, |style| {
            let notes = notes
                .iter()
                .flat_map(|notes| [""].into_iter().chain(notes.trim_end().lines()));
            view::headline(&instance, style)
                + &view::objects(&instance, usize::MAX, style)
                + &notes
                    .map(|line| style.line(Tone::Plain, line))
                    .collect::<String>()
        })?;
        match failure {
            Some(_) if instance.spec.suspend => {
                bail!("{name} is suspended; `kitbag resume {name}` lets the rollout go on")
            }
            Some(failure) => bail!(failure),
            None => Ok(()),
        }
    }
}

async fn read_notes(this: &Installation, instance: &BundleInstance) -> Result<Option<String>> {
    let Some(revision) = this.record(instance).await?.served().cloned() else {
        return Ok(None);
    };
    Ok(this
        .storage()
        .load_revision(&revision)
        .await?
        .notes
        .filter(|notes| !notes.trim().is_empty()))
}

/// Returns the instance once it is ready or needs a person, and `None` once it is gone.
pub async fn follow(
    this: &Installation,
    written: &BundleInstance,
) -> Result<Option<BundleInstance>> {
    let (name, began) = (&this.name, Instant::now());
    let (mut display, mut heard, mut reached) = (Display::default(), false, began);
    loop {
        let instance = match this.find().await {
            Ok(found) => found.filter(|found| found.metadata.uid == written.metadata.uid),
            Err(error) if reached.elapsed() > OUTAGE => return Err(error),
            Err(_) => {
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        reached = Instant::now();
        let Some(instance) = instance else {
            return Ok(None);
        };
        ensure!(
            instance.metadata.generation == written.metadata.generation
                || written.metadata.deletion_timestamp.is_some(),
            "{name} was changed by someone else meanwhile; see `kitbag status {name}`"
        );
        let status = view::status(&instance);
        let has_ended = status.is_some_and(|status| has_ended(&instance, status));
        let is_late = began.elapsed() >= instance.spec.timeout() + GRACE;
        // Until the rollout starts, the warnings are those of the revision that it is leaving.
        if has_ended || is_late || revision(&instance) != revision(written) {
            display.warn(&instance);
        }
        if has_ended {
            return Ok(Some(instance));
        }
        heard |= status.is_some();
        display.show(&instance, began.elapsed());
        if !heard && began.elapsed() > SILENCE {
            ensure!(
                controller_answers(this).await,
                "no controller is running, so the request waits in the cluster; {HOW_TO_START}"
            );
            heard = true;
        }
        ensure!(
            !is_late,
            "gave up waiting, though the controller has not: {}",
            view::cause(&instance)
        );
        tokio::time::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_millis(500)),
        )
        .await;
    }
}

fn revision(instance: &BundleInstance) -> Option<i64> {
    instance.status.as_ref()?.revision
}

fn has_ended(instance: &BundleInstance, status: &InstanceStatus) -> bool {
    let holds = |kind: ConditionKind| kind.holding(&status.conditions);
    if instance.metadata.deletion_timestamp.is_some() {
        return holds(ConditionKind::Degraded).is_some();
    }
    // Until its Bundle is unpacked, an instance may be degraded by the revision that it is leaving.
    let source = ConditionKind::HasValidBundle
        .find(&status.conditions)
        .filter(|source| source.status != "True");
    let has_failed = holds(ConditionKind::Degraded).is_some_and(|degraded| {
        source.is_none_or(|source| source.reason == degraded.reason)
            || degraded.reason == "StorageFailed"
    });
    holds(ConditionKind::Ready).is_some() || has_failed || instance.spec.suspend
}

/// A controller that is busy with a render writes nothing, and one without `--leader-elect` has no
/// Lease. But any gives a new Bundle a status at once, and pulls nothing for an unknown class.
async fn controller_answers(this: &Installation) -> bool {
    let probe = json!({
        "apiVersion": API_VERSION,
        "kind": "Bundle",
        "metadata": {"generateName": "kitbag-probe-", "labels": {INSTALLED_FOR: this.name}},
        "spec": {"provisionerClassName": "core.rukpak.io/probe", "image": "localhost/probe"},
    });
    let created = this
        .client
        .create(BUNDLES, &probe)
        .await
        .and_then(|reply| reply.parse::<Value>());
    // Someone who may not ask can only wait.
    let Ok(created) = created else { return true };
    let path = format!(
        "{BUNDLES}/{}",
        created["metadata"]["name"].as_str().unwrap_or_default()
    );
    let answered = async {
        while matches!(installation::get::<Value>(&this.client, &path).await, Ok(Some(probe)) if probe["status"].is_null())
        {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    let answered = tokio::time::timeout(PROBE, answered).await.is_ok();
    // One that stays is removed with the installation's other spare Bundles.
    this.client.delete(&path, &json!({})).await.ok();
    answered
}

/// Progress on stderr: a tree that is redrawn on a terminal, and elsewhere a line for each change.
#[derive(Default)]
struct Display {
    tree: Redrawn,
    said: HashSet<String>,
    warned: HashSet<String>,
}

impl Display {
    /// Says each warning once, above the tree. An uninstall has none to say.
    fn warn(&mut self, instance: &BundleInstance) {
        let warnings = view::warnings(instance).iter();
        for warning in warnings.filter(|_| instance.metadata.deletion_timestamp.is_none()) {
            if self.warned.insert(warning.clone()) {
                self.tree = Redrawn::default();
                terminal::say("warning", warning);
            }
        }
    }

    fn show(&mut self, instance: &BundleInstance, elapsed: Duration) {
        let (style, cause) = (Style::of(&io::stderr()), view::cause(instance));
        if screen::is_screen(&io::stderr()) {
            let foot = style.line(Tone::Faint, &format!("{}s  {cause}", elapsed.as_secs()));
            return self.tree.draw(
                &(view::headline(instance, style)
                    + &view::objects(instance, LIVE_OBJECTS, style)
                    + &foot),
            );
        }
        let objects = view::status(instance)
            .into_iter()
            .flat_map(|status| &status.objects);
        let lines = objects.filter_map(|object| {
            let line = format!(
                "{}: {} {}",
                view::id(object),
                object.health.as_ref()?,
                object.message
            );
            Some(line.trim_end().to_owned())
        });
        let lines: Vec<_> = lines.chain([cause]).collect();
        for line in lines.iter().filter(|line| !self.said.contains(*line)) {
            screen::tell(&style.line(Tone::Plain, line));
        }
        self.said = lines.into_iter().collect();
    }
}
