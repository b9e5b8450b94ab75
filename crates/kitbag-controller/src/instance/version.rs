//! Which changes of version are downgrades.

use semver::Version;

use super::record::{Identity, Record};
use kitbag_api::InstanceSpec;

/// Why this version may not be rolled out, if it may not. Versions of two packages say nothing of
/// each other.
pub fn refusal(
    record: &Record,
    spec: &InstanceSpec,
    identity: &Identity,
    offered: Option<&str>,
) -> Option<String> {
    let healthy = record.revision(record.healthy).filter(|healthy| {
        let known = healthy.identity.as_ref();
        known.is_none_or(|it| (&it.class, &it.package) == (&identity.class, &identity.package))
    })?;
    let (from, to) = (healthy.version.as_ref()?, offered?);
    (is_downgrade(from, to) && !spec.allow_downgrade)
        .then(|| format!("{to} is a downgrade from {from}; allowDowngrade lets it through"))
}

/// A tag cannot hold `+`, so registries spell it `_`.
fn parse(text: &str) -> Option<Version> {
    Version::parse(
        &text
            .strip_prefix(['v', 'V'])
            .unwrap_or(text)
            .replace('_', "+"),
    )
    .ok()
}

/// False if either is not semver.
fn is_downgrade(from: &str, to: &str) -> bool {
    parse(from)
        .zip(parse(to))
        .is_some_and(|(from, to)| to.cmp_precedence(&from).is_lt())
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
