//! Recognises dates and times as Go's `time.Parse` does, where a field may have one digit or two.

use std::ops::RangeInclusive;

fn field(text: &str, digits: RangeInclusive<usize>) -> Option<u32> {
    let fits = digits.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| fits)
}

fn three(text: &str, separator: char, first: RangeInclusive<usize>) -> Option<[u32; 3]> {
    let mut parts = text.splitn(3, separator);
    let mut next = |digits| field(parts.next()?, digits);
    Some([next(first)?, next(1..=2)?, next(1..=2)?])
}

/// Such as `2024-2-29`.
pub fn is_date(text: &str) -> bool {
    three(text, '-', 4..=4).is_some_and(|[year, month, day]| {
        let days = match month {
            2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
            2 => 28,
            4 | 6 | 9 | 11 => 30,
            1..=12 => 31,
            _ => 0,
        };
        (1..=days).contains(&day)
    })
}

/// Such as `7:32:00.5`.
pub fn is_time(text: &str) -> bool {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    !fraction.is_empty()
        && fraction.bytes().all(|byte| byte.is_ascii_digit())
        && three(whole, ':', 1..=2).is_some_and(|[h, m, s]| h < 24 && m < 60 && s < 60)
}

/// What precedes a final `Z` or `+01:00`.
pub fn without_zone(text: &str) -> Option<&str> {
    text.strip_suffix('Z').or_else(|| {
        let (time, offset) = text.rsplit_once(['+', '-'])?;
        let (hours, minutes) = offset.split_once(':')?;
        (field(hours, 2..=2)? <= 24 && field(minutes, 2..=2)? <= 60).then_some(time)
    })
}
