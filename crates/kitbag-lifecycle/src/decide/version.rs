//! Refuses a downgrade, unless the spec allows it.

use kitbag_api::Reason;
use semver::Version;

use crate::blocker::Blocker;
use crate::observation::Observation;
use crate::step::Target;

impl Observation<'_> {
    /// Only a new render is checked, and only against a healthy revision of the same package.
    pub fn downgrade(&self, target: Target) -> Option<Blocker> {
        let (bundle, healthy) = (self.bundle.as_ref().ok()?, self.record.healthy);
        let (new, healthy) = (&bundle.identity, self.record.revision(healthy)?);
        let is_same_package = (healthy.identity.iter())
            .all(|old| old.class == new.class && old.package == new.package);
        let (from, to) = (healthy.version.as_ref()?, bundle.version.as_ref()?);
        let is_checked = matches!(target, Target::Render(_)) && !self.instance.spec.allow_downgrade;
        let message = format!("{to} is a downgrade from {from}; allowDowngrade lets it through");
        (is_checked && is_same_package && is_downgrade(from, to))
            .then(|| Blocker::failed(Reason::DowngradeRefused, message))
    }
}

/// A tag cannot hold `+`, so registries spell it `_`.
fn parse(text: &str) -> Option<Version> {
    let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
    Version::parse(&text.replace('_', "+")).ok()
}

/// A text that is not a semantic version is never a downgrade.
fn is_downgrade(from: &str, to: &str) -> bool {
    (parse(from).zip(parse(to))).is_some_and(|(from, to)| to.cmp_precedence(&from).is_lt())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_lower_semantic_version_is_a_downgrade() {
        for (from, to, expected) in [
            ("1.9.5", "1.10.0", false),
            ("1.10.0", "1.9.5", true),
            ("v1.10.0", "1.9.5", true),
            ("1.10.0", "v1.10.0", false),
            ("1.0.0", "1.0.0-rc.1", true),
            ("1.0.0+b", "1.0.0_a", false),
            ("1.0.1_b", "1.0.0+b", true),
            ("devel", "0.0.1", false),
            ("1.0.0", "devel", false),
        ] {
            assert_eq!(super::is_downgrade(from, to), expected, "{from} to {to}");
        }
    }
}
