//! Decides whether `spec.follow` may go back from a version that the source no longer lists.
//!
//! As a rule it may not, because the list may come from a stale mirror. But a release that has failed
//! is often withdrawn, and it must not then block a lower one that fixes what is installed.

use super::observation::Observation;
use super::query::split_tag;
use kitbag_api::{Bundle, ConditionKind, InstancePhase, Reason};
use kitbag_lifecycle::Blocker;
use kitbag_source::Range;

/// Which lower versions may replace the chosen one.
#[derive(Debug)]
pub enum Fallback {
    /// The chosen version is installed, or its rollout has begun and may be migrating data.
    Never,
    /// The chosen version was rolled back to this one. Choosing this one again would make the instance
    /// forget the failure, and a list that alternates would then retry the failed version for ever.
    Above(String),
    /// The chosen version has changed nothing, and this one is installed.
    DownTo(String),
    /// Nothing is installed.
    Any,
}

impl Fallback {
    pub fn of(seen: &Observation) -> Self {
        let cannot_unpack = (ConditionKind::Unpacked.find(&seen.status().conditions))
            .is_some_and(|unpacked| Reason::UnpackFailed.is_of(unpacked));
        let status = match seen.current_status() {
            Some(status) => status,
            None if seen.instance.is_none() && cannot_unpack => return Self::Any,
            None => return Self::Never,
        };
        let record = seen.record.as_ref();
        let has_failed = cannot_unpack || status.phase == InstancePhase::Error;
        let has_no_rollout = status.revision.is_none()
            || status.phase == InstancePhase::Deployed
            || record.is_some_and(|record| record.rolling().is_none());
        let was_rolled_back = record.is_some_and(|record| record.rejected.is_some());
        match seen.installed_bundle.as_deref().and_then(version_of) {
            _ if !has_failed || !has_no_rollout => Self::Never,
            _ if status.installed_bundle_name.is_none() => Self::Any,
            Some(installed) if was_rolled_back => Self::Above(installed),
            Some(installed) => Self::DownTo(installed),
            None => Self::Never,
        }
    }

    /// Refuses a step from `old` to `new` that goes back too far. An installed version that the range
    /// no longer allows sets no limit.
    pub fn check(
        &self,
        old: &str,
        new: &str,
        in_range: impl Fn(&str) -> bool,
    ) -> Result<(), Blocker> {
        let missing = match self {
            _ if !Range::is_below(new, old) => return Ok(()),
            Self::Above(installed) | Self::DownTo(installed) if !in_range(installed) => {
                return Ok(());
            }
            Self::Above(installed) if Range::is_below(installed, new) => return Ok(()),
            Self::DownTo(installed) if Range::is_below(new, installed) => installed,
            Self::DownTo(_) | Self::Any => return Ok(()),
            Self::Above(_) | Self::Never => old,
        };
        let message = format!(
            "{missing} is no longer listed, and the newest is {new}; to go back, leave {missing} out of the range"
        );
        Err(Blocker::failed(Reason::VersionMissing, message))
    }
}

/// Returns the tag or chart version for which a Bundle was made.
fn version_of(bundle: &Bundle) -> Option<String> {
    let source = bundle.spec.source();
    match (&source.image, &source.git) {
        (Some(image), _) => split_tag(&image.reference).1.map(Into::into),
        (_, Some(_)) => source.git_tag().map(Into::into),
        _ => {
            bundle
                .status
                .as_ref()?
                .resolved_source
                .clone()?
                .helm?
                .version
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_step_back_is_limited_however_the_versions_are_spelled() {
        use Fallback::{Above, Any, DownTo, Never};
        for (fallback, old, new, missing) in [
            (Never, "1.10.0", "v1.9.0", Some("1.10.0")),
            (Never, "2.0", "1.9.0", Some("2.0")),
            (Never, "1.0.1", "1", Some("1.0.1")),
            (Never, "1.9.0", "2.0", None),
            (Never, "2.0.0", "2.0", None),
            (Above("1.2.0".into()), "1.9.0", "1.2.1", None),
            (Above("1.2.0".into()), "1.9.0", "1.2.0", Some("1.9.0")),
            (DownTo("1.2.0".into()), "1.9.0", "1.2.0", None),
            (DownTo("1.2.0".into()), "1.9.0", "1.1.0", Some("1.2.0")),
            (DownTo("3.0.0".into()), "1.9.0", "1.1.0", None),
            (Any, "1.9.0", "1.1.0", None),
        ] {
            let blocker = fallback.check(old, new, |it| it != "3.0.0").err();
            let named = (blocker.as_ref()).and_then(|blocker| blocker.message.split(' ').next());
            assert_eq!(named, missing, "{fallback:?}, {old} to {new}");
        }
    }

    #[test]
    fn a_bundles_version_is_its_tag_or_the_version_that_its_chart_resolved_to() {
        let git = |name| json!({"type": "git", "git": {"repository": "r", "ref": name}});
        let image = |name| json!({"type": "image", "image": {"ref": name}});
        let chart = |version| json!({"type": "helm", "helm": {"repository": "r", "chart": "c", "version": version}});
        for (source, expected) in [
            (image("r.test:5000/a:v1.2.0@sha256:0a"), Some("v1.2.0")),
            (image("r.test:5000/a@sha256:0a"), None),
            (git(json!({"tag": "v1.2.0"})), Some("v1.2.0")),
            (git(json!({"branch": "main"})), None),
            (git(json!({"branch": "main", "tag": ""})), None),
            (chart("1.x"), Some("1.2.0")),
        ] {
            let spec = json!({"provisionerClassName": "helm", "source": source});
            let status = json!({"phase": "Unpacked", "resolvedSource": chart("1.2.0")});
            let bundle = json!({"metadata": {}, "spec": spec, "status": status});
            let version = version_of(&Bundle::deserialize(bundle).unwrap());
            assert_eq!(version.as_deref(), expected, "{source}");
        }
    }
}
