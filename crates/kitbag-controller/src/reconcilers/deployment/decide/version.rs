//! Chooses the source to install, and with `spec.follow`, its version.
//!
//! The choice is stored in the status, and only a successful poll changes it. While the range still
//! allows the chosen version, `withdrawn_version` decides whether a lower one may replace it.

use serde::Deserialize;
use serde_json::json;

use super::observation::{Following, Observation};
use super::query::{Answer, Query, invalid_spec};
use super::withdrawn_version::Fallback;
use kitbag_api::{ConditionKind, DeploymentSpec, Followed, Reason, Source};
use kitbag_lifecycle::Blocker;

const POLL_FAILURES: [Reason; 3] = [
    Reason::ResolveFailed,
    Reason::NoMatchingVersion,
    Reason::VersionMissing,
];

fn source_of(spec: &DeploymentSpec) -> Result<Source, Blocker> {
    match spec.unsupported() {
        Some(refusal) => Err(invalid_spec(refusal)),
        None => Source::deserialize(spec.source.as_ref().unwrap_or_default())
            .map_err(|error| invalid_spec(format_args!("source: {error}"))),
    }
}

/// Returns the choice in the status, if it still fits the query.
fn stored_choice<'a>(seen: &'a Observation, query: &Query) -> Option<&'a Followed> {
    let stored = seen.deployment.status.as_ref()?.followed.as_ref();
    stored.filter(|choice| query.admits(choice))
}

/// `suspend` stops the polls, but only once there is a choice to keep.
fn is_suspended(seen: &Observation, query: &Query) -> bool {
    seen.deployment.spec.instance.get("suspend") == Some(&json!(true))
        && stored_choice(seen, query).is_some()
}

/// Returns what to poll for, or `None` if the source is not to be polled.
pub fn query_to_poll(seen: &Observation) -> Option<Query> {
    let spec = &seen.deployment.spec;
    let follow = spec.follow.as_ref()?;
    let query = Query::new(source_of(spec).ok()?, follow).ok()?;
    (!is_suspended(seen, &query)).then_some(query)
}

/// Returns the source that needs a Bundle, and the state of `spec.follow` if that is set. `polled`
/// is the latest answer to [`query_to_poll`].
pub fn choose(
    seen: &Observation,
    polled: Option<Answer>,
) -> (Result<Source, Blocker>, Option<Following>) {
    let spec = &seen.deployment.spec;
    let Some(follow) = &spec.follow else {
        return (source_of(spec), None);
    };
    let stored = seen.status().followed;
    let following = |choice, blocker| Some(Following { choice, blocker });
    let query = match source_of(spec).and_then(|source| Query::new(source, follow)) {
        Ok(query) => query,
        Err(invalid) => return (Err(invalid.clone()), following(stored, Some(invalid))),
    };
    let source = |choice: &Followed| Ok(query.source_at(choice.version.as_deref()));
    match (accept(seen, &query, polled), stored_choice(seen, &query)) {
        (Ok(choice), _) => (source(&choice), following(Some(choice), None)),
        // The stored choice is not used before the first poll of a new spec, because new config may
        // be meant for the version that the poll is about to find.
        (Err(blocker), Some(choice)) if blocker.reason != Reason::Resolving => {
            (source(choice), following(stored, Some(blocker)))
        }
        (Err(blocker), _) => (Err(blocker.clone()), following(stored, Some(blocker))),
    }
}

/// Returns the version to install, or why the poll has not given one.
fn accept(seen: &Observation, query: &Query, polled: Option<Answer>) -> Answer {
    if is_suspended(seen, query) {
        return Err(Blocker::waiting(Reason::Suspended, "it is suspended"));
    }
    let stored = stored_choice(seen, query);
    let resolving = || {
        Err(Blocker::waiting(
            Reason::Resolving,
            "looking for the version to install",
        ))
    };
    let found = match polled {
        Some(answer) => answer?,
        None => return answer_in_status(seen, stored).unwrap_or_else(resolving),
    };
    let old = stored.and_then(|stored| stored.version.as_deref());
    if let Some((old, new)) = old.zip(found.version.as_deref()) {
        Fallback::of(seen).check(old, new, |it| query.allows(it))?;
    }
    Ok(found)
}

/// After a restart, the status stands in for the last poll of this spec until the next one ends.
fn answer_in_status(seen: &Observation, stored: Option<&Followed>) -> Option<Answer> {
    let conditions = &seen.deployment.status.as_ref()?.conditions;
    let resolved = (ConditionKind::Resolved.find(conditions))
        .filter(|it| it.observed_generation == seen.deployment.metadata.generation)?;
    match POLL_FAILURES.iter().find(|reason| reason.is_of(resolved)) {
        Some(&reason) => Some(Err(Blocker::failed(reason, &resolved.message))),
        None => stored
            .filter(|_| resolved.status == "True")
            .cloned()
            .map(Ok),
    }
}

/// Returns the message for a choice that the status does not have yet.
pub fn announcement(seen: &Observation) -> Option<String> {
    let is_new = |choice: &&Followed| seen.status().followed.as_ref() != Some(*choice);
    Some(format!(
        "{} is chosen",
        describe(seen.choice().filter(is_new)?)
    ))
}

pub fn describe(choice: &Followed) -> String {
    match &choice.version {
        Some(version) if *version != choice.revision => format!("{version} ({})", choice.revision),
        _ => choice.revision.clone(),
    }
}
