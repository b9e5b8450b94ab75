//! A number of bytes, as flags take it and messages show it.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

const BINARY_UNITS: [(&str, u64); 3] = [("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10)];
const DECIMAL_UNITS: [(&str, u64); 4] =
    [("G", 1_000_000_000), ("M", 1_000_000), ("k", 1000), ("", 1)];

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let quantity = text.strip_suffix('B').unwrap_or(text);
        let number = quantity.trim_end_matches(char::is_alphabetic);
        let unit = &quantity[number.len()..];
        (BINARY_UNITS.iter().chain(&DECIMAL_UNITS))
            .find(|(name, _)| name.eq_ignore_ascii_case(unit))
            .and_then(|(_, factor)| number.trim().parse::<u64>().ok()?.checked_mul(*factor))
            .map(Self)
            .ok_or("expected a size such as 4096, 64Ki, 256Mi or 1Gi")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = |(_, factor): &&(&str, u64)| self.0 > 0 && self.0.is_multiple_of(*factor);
        match BINARY_UNITS.iter().find(whole) {
            Some((name, factor)) => write!(f, "{} {name}B", self.0 / factor),
            None => write!(f, "{} bytes", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_with_or_without_a_unit() {
        for (text, shown) in [
            ("1500", "1500 bytes"),
            ("2k", "2000 bytes"),
            ("256Mi", "256 MiB"),
            ("1024 MiB", "1 GiB"),
        ] {
            assert_eq!(text.parse::<Size>().unwrap().to_string(), shown);
        }
        for bad in ["", "Mi", "-1", "1.5Gi", "3 pages", "99999999999999Gi"] {
            assert!(bad.parse::<Size>().is_err(), "{bad}");
        }
    }
}
