//! The values of `format` that Helm checks in drafts 4 to 7.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::calendar;

/// Every text fits a format that is not known.
pub fn fits(format: &[u8], text: &str) -> bool {
    match format {
        b"date" => is_date(text),
        b"time" => is_time(text),
        b"date-time" => {
            (text.split_once(['T', 't'])).is_some_and(|(d, t)| is_date(d) && is_time(t))
        }
        b"duration" => is_duration(text),
        b"email" => is_email(text),
        b"hostname" => is_hostname(text),
        b"ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        b"ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        b"uri" | b"iri" => has_scheme(text) && is_reference(text),
        b"uri-reference" | b"iri-reference" => is_reference(text) && !text.contains('\\'),
        b"uuid" => {
            text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
                && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
        }
        b"json-pointer" => {
            (text.is_empty() || text.starts_with('/'))
                && text
                    .split('~')
                    .skip(1)
                    .all(|rest| rest.starts_with(['0', '1']))
        }
        b"regex" => kitbag_sprig::regex::is_match(text, "").is_ok(),
        b"semver" => kitbag_sprig::semver::Version::parse_strict(text).is_ok(),
        _ => true,
    }
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && calendar::is_date(text)
}

fn is_time(text: &str) -> bool {
    let text = text.replace('z', "Z").replace("23:59:60", "23:59:59");
    calendar::without_zone(&text).is_some_and(|time| {
        time.split('.').next().is_some_and(|whole| whole.len() == 8) && calendar::is_time(time)
    })
}

/// ISO 8601, such as `P1DT12H`; not Go's `36h`.
fn is_duration(text: &str) -> bool {
    let in_order = |part: &str, units: &str| {
        let mut units = units.chars();
        let mut terms = part.split_inclusive(|c: char| !c.is_ascii_digit());
        !part.is_empty() && terms.all(|term| term.len() > 1 && units.any(|u| term.ends_with(u)))
    };
    text.strip_prefix('P')
        .is_some_and(|rest| match rest.split_once('T') {
            Some((days, time)) => {
                (days.is_empty() || in_order(days, "YMD")) && in_order(time, "HMS")
            }
            None => in_order(rest, "YMD") || in_order(rest, "W"),
        })
}

fn is_hostname(text: &str) -> bool {
    let text = text.strip_suffix('.').unwrap_or(text);
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

fn is_email(text: &str) -> bool {
    let is_atom = |atom: &str| {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-/=?^_`{|}~".contains(c);
        !atom.is_empty() && atom.chars().all(allowed)
    };
    text.rsplit_once('@').is_some_and(|(local, domain)| {
        let is_quoted = local.len() > 1 && local.starts_with('"') && local.ends_with('"');
        let is_address = domain.starts_with('[') && domain.ends_with(']');
        (is_quoted || local.split('.').all(is_atom)) && (is_address || is_hostname(domain))
    })
}

fn has_scheme(text: &str) -> bool {
    text.split_once(':').is_some_and(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    })
}

/// Go's URL parser accepts nearly everything but for these.
fn is_reference(text: &str) -> bool {
    let authority = text
        .split_once("://")
        .and_then(|(_, rest)| rest.split(['/', '?', '#']).next());
    !text.starts_with(':')
        && !text.contains(|c: char| c.is_ascii_control())
        && !authority.is_some_and(|authority| authority.contains(' '))
}
