//! Decides which revision the spec asks for. The controller and `kitbag diff` both ask here.
//!
//! A bundle is rendered only for inputs that neither the active nor the newest revision has, or
//! when that revision has expired. Passwords that a chart generates therefore stay as they are.

use jiff::Timestamp;
use kitbag_api::{BundleInstance, Reason};
use kitbag_plan::{Hash, Operation};
use kube::ResourceExt;

use crate::blocker::Blocker;
use crate::keys::RENDER_REQUESTED_AT;
use crate::observation::{Config, Observation};
use crate::record::Revision;
use crate::step::Target;

/// Hashes all that a render depends on, apart from the Bundle. This hash is stored, so an input
/// that is added later must change it only when that input is set.
pub fn settings_hash(instance: &BundleInstance, config: &str) -> Hash {
    let requested = instance.annotations().get(RENDER_REQUESTED_AT);
    let hash = Hash::of(&(config, &instance.spec.install_namespace, requested));
    match instance.release_name() {
        name if name == instance.name_any() => hash,
        name => Hash::of(&(hash, name)),
    }
}

/// The target under `pinnedRevision`, or `None` if that revision is the active one.
pub(crate) fn pinned(
    seen: &Observation<'_>,
    number: u32,
    now: Timestamp,
) -> Result<Option<Target>, Blocker> {
    let record = &seen.record;
    if record
        .active_revision()
        .is_some_and(|active| active.number == number)
    {
        return Ok(None);
    }
    if (record.revision(Some(number))).is_some_and(|revision| revision.has_expired(now)) {
        let message = format!(
            "revision {number} has expired, as its certificates may have; install its version again, with allowDowngrade"
        );
        return Err(Blocker::failed(seen.refusal_reason(), message));
    }
    let operation = match record.installed {
        Some(_) => Operation::Rollback,
        None => record.next_operation(),
    };
    Ok(Some(Target::Stored(number, operation)))
}

/// The target for the spec's Bundle and config, or `None` if the active revision has both.
pub(crate) fn unpinned(
    seen: &Observation<'_>,
    config: &Config,
    now: Timestamp,
) -> Result<Option<Target>, Blocker> {
    let (record, settings) = (&seen.record, settings_hash(&seen.instance, &config.text));
    let has_inputs = |revision: &&Revision| {
        // If the Bundle is gone, a revision is taken to be from the Bundle that had its name.
        let is_of_bundle = seen.bundle.iter().all(|bundle| {
            let is_of_class =
                (revision.identity.iter()).all(|it| it.class == bundle.identity.class);
            is_of_class && revision.digest == bundle.digest
        });
        (revision.bundle_name == seen.instance.spec.bundle_name)
            && (revision.settings == settings && is_of_bundle)
    };
    // A rollout is not interrupted by its own expiry until its objects are in place.
    let is_fresh = |it: &&Revision| !it.has_expired(now) || record.applying() == Some(it.number);
    if record
        .active_revision()
        .filter(has_inputs)
        .filter(is_fresh)
        .is_some()
    {
        return Ok(None);
    }
    let newest = record.revisions.last().filter(has_inputs);
    if let (Some(newest), Some(rejected)) = (newest, &record.rejected)
        && newest.number == rejected.revision
    {
        return Err(Blocker::failed(Reason::UpgradeFailed, &rejected.message));
    }
    match (newest.filter(is_fresh), &seen.bundle) {
        (Some(newest), _) => Ok(Some(Target::Stored(newest.number, record.next_operation()))),
        (None, Ok(_)) => Ok(Some(Target::Render(settings))),
        (None, Err(blocker)) => Err(blocker.clone()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// Another value would render every stored installation anew.
    #[test]
    fn the_settings_hash_is_that_of_format_1() {
        let hash = |spec, annotations| {
            let metadata = json!({"name": "shop", "annotations": annotations});
            let instance = from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
            json!(settings_hash(&instance, r#"{"n": 3}"#))
        };
        let named =
            |name| json!({"bundleName": "b", "installNamespace": "prod", "releaseName": name});
        let released = 16260017878502721814_u64;
        assert_eq!(hash(named(None), json!({})), released);
        assert_eq!(hash(named(Some("shop")), json!({})), released);
        assert_ne!(hash(named(Some("db")), json!({})), released);
        let requested = json!({RENDER_REQUESTED_AT: "now"});
        assert_eq!(hash(named(None), requested), 6212056169311155036_u64);
    }
}
