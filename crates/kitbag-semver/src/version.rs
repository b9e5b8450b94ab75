//! One version: reading, printing and precedence.

use std::cmp::Ordering;
use std::fmt;

use super::Error;

/// A semantic version. Metadata plays no part in equality or order.
#[derive(Debug, Clone)]
pub struct Version {
    pub major: u64,
    pub minor: u64,
    pub patch: u64,
    /// Without the `-`; empty for a release.
    pub prerelease: String,
    /// Without the `+`.
    pub metadata: String,
    /// The text as it was given.
    pub original: String,
}

impl Version {
    /// Also takes a leading `v`, leading zeros, and a missing minor or patch number.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let parsed = Parts::of(text).and_then(|parts| {
            let mut numbers = [0; 3];
            for (index, digits) in parts.numbers.split('.').enumerate() {
                *numbers.get_mut(index)? = digits.parse().ok()?;
            }
            parts.version(numbers, text)
        });
        parsed.ok_or_else(|| Error::Version(text.to_owned()))
    }

    /// Takes only what the specification allows.
    pub fn parse_strict(text: &str) -> Result<Self, Error> {
        let canonical = Self::parse(text).ok().filter(|v| v.to_string() == text);
        canonical.ok_or_else(|| Error::Version(text.to_owned()))
    }

    pub(super) fn numbers(&self) -> [u64; 3] {
        [self.major, self.minor, self.patch]
    }
}

/// A version's text, cut at its `-` and `+`.
pub(super) struct Parts<'a> {
    pub numbers: &'a str,
    prerelease: &'a str,
    metadata: &'a str,
}

impl<'a> Parts<'a> {
    pub fn of(text: &'a str) -> Option<Self> {
        let cut = |text: &'a str, mark: char| match text.split_once(mark) {
            Some((before, label)) => label
                .split('.')
                .all(is_identifier)
                .then_some((before, label)),
            None => Some((text, "")),
        };
        let (rest, metadata) = cut(text.strip_prefix('v').unwrap_or(text), '+')?;
        let (numbers, prerelease) = cut(rest, '-')?;
        Some(Self {
            numbers,
            prerelease,
            metadata,
        })
    }

    pub fn version(&self, [major, minor, patch]: [u64; 3], original: &str) -> Option<Version> {
        let is_padded = |id: &str| {
            id.len() > 1 && id.starts_with('0') && id.bytes().all(|byte| byte.is_ascii_digit())
        };
        (!self.prerelease.split('.').any(is_padded)).then(|| Version {
            major,
            minor,
            patch,
            prerelease: self.prerelease.to_owned(),
            metadata: self.metadata.to_owned(),
            original: original.to_owned(),
        })
    }
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
}

/// A release comes after its prereleases, and within those, numbers come before words.
pub fn compare_prereleases(a: &str, b: &str) -> Ordering {
    fn identifiers(label: &str) -> impl Iterator<Item = Result<u64, &str>> {
        label.split('.').map(|id| id.parse().map_err(|_| id))
    }
    let releases = a.is_empty().cmp(&b.is_empty());
    releases.then_with(|| identifiers(a).cmp(identifiers(b)))
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        let numbers = self.numbers().cmp(&other.numbers());
        numbers.then_with(|| compare_prereleases(&self.prerelease, &other.prerelease))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)?;
        for (mark, label) in [('-', &self.prerelease), ('+', &self.metadata)] {
            if !label.is_empty() {
                write!(f, "{mark}{label}")?;
            }
        }
        Ok(())
    }
}
