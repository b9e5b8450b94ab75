//! Ranges of versions, such as `>=1.21-0 <2 || ^3.x`.

use super::version::{Parts, compare_prereleases};
use super::{Error, Version};

/// Alternatives, each of which is a list of conditions that must all hold.
#[derive(Debug, Clone)]
pub struct Constraints(Vec<Vec<Condition>>);

#[derive(Debug, Clone)]
struct Condition {
    operator: Operator,
    /// With 0 for each wildcard.
    bound: Version,
    /// How many numbers stand before the first wildcard or the end: 2 for `1.2` and `1.2.x`.
    given: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Operator {
    Equal,
    NotEqual,
    Greater,
    Less,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings come first.
const OPERATORS: [(&str, Operator); 11] = [
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("!=", Operator::NotEqual),
    ("~>", Operator::Tilde),
    ("=", Operator::Equal),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

impl Constraints {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let alternatives: Option<_> = text.split("||").map(conditions).collect();
        alternatives
            .map(Self)
            .ok_or_else(|| Error::Constraint(text.to_owned()))
    }

    /// A prerelease matches only an alternative in which some bound is a prerelease too.
    pub fn matches(&self, version: &Version) -> bool {
        self.0.iter().any(|conditions| {
            let takes_prereleases = || conditions.iter().any(|c| !c.bound.prerelease.is_empty());
            (version.prerelease.is_empty() || takes_prereleases())
                && conditions.iter().all(|condition| condition.holds(version))
        })
    }
}

fn conditions(text: &str) -> Option<Vec<Condition>> {
    let mut rest = text.trim_ascii();
    let mut conditions = Vec::new();
    loop {
        let spelt = OPERATORS.iter().find(|(sign, _)| rest.starts_with(sign));
        let (sign, operator) = spelt.copied().unwrap_or(("", Operator::Equal));
        let bound;
        (bound, rest) = word(&rest[sign.len()..]);
        match rest.strip_prefix('-') {
            Some(after) if sign.is_empty() && after.starts_with(is_space) => {
                let upper;
                (upper, rest) = word(after);
                conditions.push(Condition::parse(Operator::AtLeast, bound)?);
                conditions.push(Condition::parse(Operator::AtMost, upper)?);
            }
            _ => conditions.push(Condition::parse(operator, bound)?),
        }
        if rest.is_empty() {
            return Some(conditions);
        }
        rest = rest.strip_prefix(',').unwrap_or(rest).trim_ascii_start();
    }
}

fn is_space(c: char) -> bool {
    c.is_ascii_whitespace()
}

/// The text up to a space or comma, and what follows; neither starts with a space.
fn word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    let end = text.find(|c| c == ',' || is_space(c)).unwrap_or(text.len());
    (&text[..end], text[end..].trim_ascii_start())
}

impl Condition {
    fn parse(operator: Operator, text: &str) -> Option<Self> {
        let parts = Parts::of(text)?;
        let (mut numbers, mut given) = ([0; 3], 0);
        for (index, digits) in parts.numbers.split('.').enumerate() {
            let number = numbers.get_mut(index)?;
            if !matches!(digits, "x" | "X" | "*") {
                let value = digits.parse().ok()?;
                if given == index {
                    (*number, given) = (value, given + 1);
                }
            }
        }
        Some(Self {
            operator,
            bound: parts.version(numbers, "")?,
            given,
        })
    }

    fn holds(&self, version: &Version) -> bool {
        let (bound, given) = (&self.bound, self.given);
        let (actual, wanted) = (version.numbers(), bound.numbers());
        let leading = |count: usize| actual[..count].cmp(&wanted[..count]);
        match (self.operator, given) {
            (Operator::AtLeast, _) => version >= bound,
            (Operator::Less, _) => version < bound,
            (Operator::Equal, 3) => version == bound,
            (Operator::NotEqual, 0 | 3) => version != bound,
            (Operator::NotEqual, 1) => leading(1).is_ne(),
            (Operator::NotEqual, _) => {
                leading(2).is_ne()
                    || compare_prereleases(&version.prerelease, &bound.prerelease).is_ne()
            }
            (Operator::Greater, 0 | 3) => version > bound,
            (Operator::Greater, _) => leading(given).is_gt(),
            (Operator::AtMost, 3) => version <= bound,
            (Operator::AtMost, 1) => leading(1).is_le(),
            (Operator::AtMost, _) => leading(2).is_le(),
            _ if version < bound => false,
            (Operator::Equal | Operator::Tilde, 0 | 3) if wanted == [0; 3] => true,
            (Operator::Equal | Operator::Tilde, _) => leading(given.min(2)).is_eq(),
            // All up to the first number that is not 0 must stay.
            (Operator::Caret, 1) => leading(1).is_eq(),
            (Operator::Caret, _) if bound.major > 0 => leading(1).is_eq(),
            (Operator::Caret, _) if bound.minor > 0 || given == 2 => leading(2).is_eq(),
            (Operator::Caret, _) => leading(3).is_eq(),
        }
    }
}
