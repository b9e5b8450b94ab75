//! Whether `follow` may go back from a version that is no longer listed.
//!
//! The list may be a stale mirror's, so as a rule it may not. But a release that has failed is often
//! withdrawn, and must not then stand in the way of a lower one that mends what is installed.

use super::follow::split_tag;
use super::reconcile::{Hold, Reconcile};
use super::status::current;
use crate::objects;
use kitbag_api::{Bundle, ConditionKind, InstancePhase, Reason, given};
use kitbag_source::Range;

/// How far back the choice may go.
#[derive(Debug)]
pub enum Retreat {
    /// It is installed, or its rollout has begun and may be migrating data.
    Never,
    /// It was rolled back to this version. A return to that would have the instance forget the
    /// failure, and a list that alternates would have it tried for ever.
    Above(String),
    /// It has changed nothing, and this version is installed.
    DownTo(String),
    /// Nothing is installed.
    Freely,
}

impl Retreat {
    /// An installed version that the range has been made to leave out holds nothing back.
    pub fn check(&self, old: &str, new: &str, in_range: impl Fn(&str) -> bool) -> Result<(), Hold> {
        let missing = match self {
            _ if !Range::is_below(new, old) => return Ok(()),
            Self::Above(installed) | Self::DownTo(installed) if !in_range(installed) => {
                return Ok(());
            }
            Self::Above(installed) if Range::is_below(installed, new) => return Ok(()),
            Self::DownTo(installed) if Range::is_below(new, installed) => installed,
            Self::DownTo(_) | Self::Freely => return Ok(()),
            Self::Above(_) | Self::Never => old,
        };
        let message = format!(
            "{missing} is no longer listed, and the newest is {new}; to go back, leave {missing} out of the range"
        );
        Err(Hold::new(Reason::VersionMissing, message))
    }
}

impl Reconcile<'_> {
    /// Needs the record of an instance that has failed.
    pub(super) fn retreat(&self) -> Retreat {
        let is_unusable = (ConditionKind::Unpacked.find(&self.status().conditions))
            .is_some_and(|unpacked| Reason::UnpackFailed.is_of(unpacked));
        let Some(instance) = &self.instance else {
            return if is_unusable {
                Retreat::Freely
            } else {
                Retreat::Never
            };
        };
        let Some(status) = current(instance) else {
            return Retreat::Never;
        };
        let has_failed = is_unusable || status.phase == InstancePhase::Error;
        let record = self.record.as_ref();
        let is_at_rest = status.revision.is_none()
            || status.phase == InstancePhase::Deployed
            || record.is_some_and(|record| record.rolling().is_none());
        if !has_failed || !is_at_rest {
            return Retreat::Never;
        }
        let Some(name) = &status.installed_bundle_name else {
            return Retreat::Freely;
        };
        match objects::get(&self.context.bundles, name).and_then(|bundle| version_of(&bundle)) {
            None => Retreat::Never,
            Some(it) if record.is_some_and(|record| record.rejected.is_some()) => {
                Retreat::Above(it)
            }
            Some(it) => Retreat::DownTo(it),
        }
    }
}

/// The tag or chart version that a Bundle was made for.
fn version_of(bundle: &Bundle) -> Option<String> {
    let source = bundle.spec.source();
    if let Some(image) = &source.image {
        return split_tag(&image.reference).1.map(Into::into);
    }
    let resolved = || bundle.status.as_ref()?.resolved_source.clone();
    (source.git.as_ref()).map_or_else(
        || resolved()?.helm?.version,
        |git| given(&git.reference.tag).map(Into::into),
    )
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_step_back_goes_no_further_than_it_may_however_the_versions_are_spelt() {
        use Retreat::{Above, DownTo, Freely, Never};
        for (retreat, old, new, missing) in [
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
            (Freely, "1.9.0", "1.1.0", None),
        ] {
            let hold = retreat.check(old, new, |it| it != "3.0.0").err();
            let named = (hold.as_ref()).and_then(|hold| hold.message.split(' ').next());
            assert_eq!(named, missing, "{retreat:?}, {old} to {new}");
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
