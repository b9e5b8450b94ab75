//! How an instance is shown: a headline, a tree of its objects, and a summary for programs.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::output::style::{Cell, Style, Tone};
use kitbag_api::{BundleInstance, ConditionKind, InstancePhase, InstanceStatus, ObjectStatus};
use kitbag_plan::ObjectId;

/// The status, if it is about the present spec.
pub fn status(instance: &BundleInstance) -> Option<&InstanceStatus> {
    (instance.status.as_ref())
        .filter(|status| status.observed_generation == instance.metadata.generation)
}

fn holds(instance: &BundleInstance, kind: ConditionKind) -> bool {
    status(instance).is_some_and(|status| kind.holding(&status.conditions).is_some())
}

/// Why the instance is not ready. Empty if it is.
pub fn cause(instance: &BundleInstance) -> String {
    match status(instance).and_then(|status| ConditionKind::Ready.find(&status.conditions)) {
        Some(ready) if ready.status == "True" => String::new(),
        Some(ready) => format!("{}: {}", ready.reason, ready.message),
        None => "waiting for the controller".into(),
    }
}

pub fn state(instance: &BundleInstance) -> Cell {
    let (tone, word) = match status(instance).map(|status| status.phase) {
        _ if instance.metadata.deletion_timestamp.is_some() => (Tone::Busy, "Deleting".into()),
        None => (Tone::Busy, "Pending".into()),
        Some(_) if holds(instance, ConditionKind::Ready) => (Tone::Good, "Ready".into()),
        Some(InstancePhase::Error) => (Tone::Bad, "Failed".into()),
        Some(_) if holds(instance, ConditionKind::Degraded) => (Tone::Bad, "Degraded".into()),
        Some(InstancePhase::Deployed) => (Tone::Busy, "Waiting".into()),
        Some(phase) => (Tone::Busy, format!("{phase:?}")),
    };
    let notes = [
        (instance.spec.suspend, ", suspended"),
        (instance.spec.pinned_revision.is_some(), ", pinned"),
    ];
    (
        tone,
        notes
            .iter()
            .filter(|(holds, _)| *holds)
            .fold(word, |word: String, (_, note)| word + note),
    )
}

pub fn headline(instance: &BundleInstance, style: Style) -> String {
    let (status, (tone, state)) = (instance.status.as_ref(), state(instance));
    let facts = [
        status
            .and_then(|status| status.revision)
            .map(|number| format!("revision {number}")),
        version(instance).map(|version| format!("version {version}")),
        Some(format!("namespace {}", instance.spec.install_namespace)),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    style.table(
        &[],
        vec![vec![
            (Tone::Strong, instance.name_any()),
            (tone, state),
            (Tone::Faint, facts),
        ]],
    )
}

/// That of the revision being served.
pub fn version(instance: &BundleInstance) -> Option<&str> {
    let status = instance.status.as_ref()?;
    let is_rolling = !matches!(status.phase, InstancePhase::Error | InstancePhase::Deployed);
    let observed = status.observed_version.as_deref().filter(|_| !is_rolling);
    observed.or(status.target_version.as_deref())
}

/// The API server's and the plugin's, for the revision being served.
pub fn warnings(instance: &BundleInstance) -> &[String] {
    (instance.status.as_ref()).map_or(&[], |status| &status.warnings)
}

pub fn id(object: &ObjectStatus) -> ObjectId {
    let ObjectStatus {
        group,
        kind,
        namespace,
        name,
        ..
    } = object.clone();
    ObjectId {
        group,
        kind,
        namespace,
        name,
    }
}

/// At most `limit` of them. The status has the unhealthy first.
pub fn objects(instance: &BundleInstance, limit: usize, style: Style) -> String {
    let Some(status) = &instance.status else {
        return String::new();
    };
    let shown = status.objects.len().min(limit);
    let more = usize::try_from(status.object_count)
        .unwrap_or(0)
        .saturating_sub(shown);
    // The count includes hooks that have ended, which the list leaves out.
    let is_cut = more > 0 && (shown < status.objects.len() || shown == InstanceStatus::MAX_OBJECTS);
    let rows = status
        .objects
        .iter()
        .take(shown)
        .enumerate()
        .map(|(index, object)| {
            let branch = if index + 1 == shown && !is_cut {
                "└─"
            } else {
                "├─"
            };
            let (tone, health) = match object.health.as_deref() {
                Some("Current") => (Tone::Good, "✓ Current".into()),
                Some(health @ ("Failed" | "NotFound")) => (Tone::Bad, format!("✗ {health}")),
                Some(health) => (Tone::Busy, format!("… {health}")),
                None => (Tone::Faint, "· Pending".into()),
            };
            vec![
                (Tone::Plain, format!("{branch} {}", id(object))),
                (tone, health),
                (Tone::Plain, object.message.clone()),
            ]
        });
    let rest = is_cut.then(|| style.line(Tone::Plain, &format!("└─ and {more} more")));
    style.table(&[], rows.collect()) + &rest.unwrap_or_default()
}

/// It leaves the config out, which may hold passwords.
pub fn summary(instance: &BundleInstance) -> Value {
    let (spec, status) = (&instance.spec, instance.status.clone().unwrap_or_default());
    json!({
        "name": instance.name_any(),
        "namespace": spec.install_namespace,
        "bundle": spec.bundle_name,
        "version": version(instance),
        "revision": status.revision,
        "phase": status.phase,
        "ready": holds(instance, ConditionKind::Ready),
        "suspended": spec.suspend,
        "pinnedRevision": spec.pinned_revision,
        "message": cause(instance),
        "conditions": status.conditions,
        "objects": status.objects,
        "warnings": status.warnings,
    })
}

/// In the largest unit of which there are two.
pub fn age(since: Timestamp) -> String {
    let seconds = (Timestamp::now().as_second() - since.as_second()).max(0);
    let mut units = [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter();
    let (size, unit) = units
        .find(|(size, _)| seconds >= 2 * size)
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}
