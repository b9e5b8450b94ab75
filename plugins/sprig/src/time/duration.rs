//! Go's `time.Duration`: reading and printing `1h30m`.

use std::fmt;

use kitbag_gotmpl::{Error, Result};

pub(super) const SECOND: i64 = 1_000_000_000;
pub(super) const MINUTE: i64 = 60 * SECOND;
pub(super) const HOUR: i64 = 60 * MINUTE;
pub(super) const DAY: i64 = 24 * HOUR;

/// Nanoseconds.
#[derive(Debug, Clone, Copy)]
pub(super) struct Duration(pub i64);

impl Duration {
    pub fn saturating(nanos: i128) -> Self {
        Self(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let size = match text.strip_prefix(['-', '+']).unwrap_or(text) {
            "" => None,
            "0" => Some(0),
            terms => sum_of_terms(terms),
        };
        let nanos = size.and_then(|size| i64::try_from(sign * size).ok());
        nanos
            .map(Self)
            .ok_or_else(|| Error::new(format_args!("time: invalid duration {text:?}")))
    }

    /// To the nearest multiple, with halves going away from zero.
    pub fn round(self, unit: i64) -> Self {
        if unit <= 0 {
            return self;
        }
        let (nanos, unit) = (i128::from(self.0), i128::from(unit));
        Self::saturating((nanos + nanos.signum() * (unit / 2)) / unit * unit)
    }

    /// What `durationRound` prints: whole units of the largest kind that it exceeds.
    pub fn in_largest_unit(self) -> String {
        let size = self.0.saturating_abs();
        let units = [365 * DAY, 30 * DAY, DAY, HOUR, MINUTE, SECOND];
        let mut units = units.into_iter().zip(["y", "mo", "d", "h", "m", "s"]);
        let unit = units.find(|(unit, _)| size > *unit);
        unit.map_or("0s".into(), |(unit, name)| format!("{}{name}", size / unit))
    }
}

fn sum_of_terms(mut text: &str) -> Option<i128> {
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0;
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(|c| !in_number(c))?);
        let (unit, rest) = rest.split_at(rest.find(in_number).unwrap_or(rest.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            _ => return None,
        };
        number.parse::<f64>().ok()?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = &fraction[..fraction.len().min(18)];
        let digits = |digits: &str| {
            if digits.is_empty() {
                Some(0u64)
            } else {
                digits.parse().ok()
            }
        };
        // In floating point, as Go does it.
        let part = digits(fraction)? as f64 * (unit as f64 / 10f64.powi(fraction.len() as i32));
        total += i128::from(digits(whole)?) * i128::from(unit) + part as i128;
        i64::try_from(total - 1).ok()?;
        text = rest;
    }
    Some(total)
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.0.unsigned_abs();
        let (hour, minute) = (HOUR as u64, MINUTE as u64);
        f.write_str(if self.0 < 0 { "-" } else { "" })?;
        if size >= hour {
            write!(f, "{}h", size / hour)?;
        }
        if size >= minute {
            write!(f, "{}m", size % hour / minute)?;
        }
        let (decimals, unit) = match size {
            1..1000 => (0, "ns"),
            1000..1_000_000 => (3, "\u{b5}s"),
            1_000_000..1_000_000_000 => (6, "ms"),
            _ => (9, "s"),
        };
        let (rest, scale) = (size % minute, 10u64.pow(decimals as u32));
        let fraction = format!(".{:0decimals$}", rest % scale);
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        write!(f, "{}{fraction}{unit}", rest / scale)
    }
}
