//! Chooses how a string is spelled.

use super::dialect::Dialect;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
}

pub fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// go-yaml escapes everything else, emoji included.
pub fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{A0}'..='\u{FFFD}') && c != '\u{FEFF}'
}

pub fn style(text: &str, dialect: Dialect) -> Style {
    let traits = Traits::of(text, dialect);
    if traits.needs_escapes {
        Style::DoubleQuoted
    } else if traits.line_feed {
        if text.ends_with(' ') {
            Style::DoubleQuoted
        } else {
            Style::Literal
        }
    } else if traits.tab || traits.indented_line || reads_as_other_type(text) {
        Style::DoubleQuoted
    } else if traits.line_break || traits.indicator || has_unsafe_end(text) {
        Style::SingleQuoted
    } else {
        Style::Plain
    }
}

/// What one pass over a string finds.
#[derive(Default)]
struct Traits {
    /// An unprintable character, or a space at the end of a line.
    needs_escapes: bool,
    line_feed: bool,
    line_break: bool,
    indented_line: bool,
    tab: bool,
    /// `: ` or ` #`.
    indicator: bool,
}

impl Traits {
    fn of(text: &str, dialect: Dialect) -> Self {
        let mut traits = Self::default();
        let mut previous = '\0';
        for c in text.chars() {
            match c {
                '#' => traits.indicator |= previous == ' ',
                '!'..='~' => {}
                ' ' => {
                    traits.indicator |= previous == ':';
                    traits.indented_line |= is_break(previous);
                }
                '\t' if dialect == Dialect::Pretty => traits.tab = true,
                _ if !is_printable(c) => traits.needs_escapes = true,
                _ if is_break(c) => {
                    traits.line_break = true;
                    traits.line_feed |= c == '\n';
                    traits.needs_escapes |= previous == ' ';
                }
                _ => {}
            }
            previous = c;
        }
        traits
    }
}

/// Whether the start or the end would be read as syntax, or lost.
fn has_unsafe_end(text: &str) -> bool {
    let start = match text.as_bytes() {
        [b'-' | b'?']
        | [b'-' | b'?', b' ', ..]
        | [b'-', b'-', b'-', ..]
        | [b'.', b'.', b'.', ..] => true,
        [first, ..] => b" #,[]{}&*!|>'\"%@`".contains(first),
        [] => false,
    };
    start || text.ends_with([' ', ':'])
}

/// Whether YAML 1.1 would take the bare text for something other than a string.
fn reads_as_other_type(text: &str) -> bool {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => true,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true,
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            true
        }
        ".nan" | ".NaN" | ".NAN" => true,
        _ if !text.starts_with(|c| matches!(c, '0'..='9' | '+' | '-' | '.')) => false,
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => true,
        _ if text.starts_with('.') => {
            has_sound_underscores(text) && is_float(&text.replace('_', ""))
        }
        _ => {
            let bare = text.replace('_', "");
            is_float(&bare) || is_radix_integer(&bare) || is_base_60(text) || is_timestamp(text)
        }
    }
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

/// Go allows an underscore in a number only between digits.
fn has_sound_underscores(text: &str) -> bool {
    let digit = |c: char| c.is_ascii_digit();
    let mut underscores = text.match_indices('_');
    underscores.all(|(at, _)| text[..at].ends_with(digit) && text[at + 1..].starts_with(digit))
}

/// Decimal integers are among these.
fn is_float(text: &str) -> bool {
    text.parse().is_ok_and(f64::is_finite)
}

fn is_radix_integer(text: &str) -> bool {
    let Some((prefix, digits)) = unsigned(text).split_at_checked(2) else {
        return false;
    };
    let radix = match prefix {
        "0x" | "0X" => 16,
        "0o" | "0O" => 8,
        "0b" | "0B" => 2,
        _ => return false,
    };
    if digits.starts_with(['+', '-']) {
        // go-yaml's second try at binary numbers lets a sign through.
        return text.starts_with("0b") && i64::from_str_radix(digits, 2).is_ok();
    }
    let limit = match text.as_bytes()[0] {
        b'-' => i64::MIN.unsigned_abs(),
        b'+' => i64::MAX.unsigned_abs(),
        _ => u64::MAX,
    };
    u64::from_str_radix(digits, radix).is_ok_and(|number| number <= limit)
}

/// Such as `1:30` or `190:20:30.15`.
fn is_base_60(text: &str) -> bool {
    let digits = |part: &str| part.bytes().all(|b| b.is_ascii_digit() || b == b'_');
    let (whole, fraction) = unsigned(text)
        .split_once('.')
        .unwrap_or((unsigned(text), ""));
    let Some((first, rest)) = whole.split_once(':') else {
        return false;
    };
    let place = |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    first.starts_with(|c: char| c.is_ascii_digit())
        && digits(first)
        && digits(fraction)
        && rest.split(':').all(place)
}

/// A date, with a time after a space or a time and zone after a `T`.
fn is_timestamp(text: &str) -> bool {
    use crate::calendar::{is_date, is_time, without_zone};
    let (date, time) = text.split_at(text.find(['T', 't', ' ']).unwrap_or(text.len()));
    is_date(date)
        && match time.as_bytes().first() {
            None => true,
            Some(b' ') => is_time(time.trim_start_matches(' ')),
            Some(_) => without_zone(&time[1..]).is_some_and(is_time),
        }
}
