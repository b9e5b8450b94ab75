//! Integers and floats under their verbs.

use super::value::Printer;
use crate::utf8;

/// No `float64` has a digit other than 0 beyond this many.
const EXACT_DIGITS: usize = 1100;

/// `strconv.FormatFloat` for the verbs `e`, `f` and `g`. With no precision it uses the fewest
/// digits that read back as the same number.
pub fn float(number: f64, verb: u8, precision: Option<usize>) -> String {
    if !number.is_finite() {
        let sign = if number > 0.0 { '+' } else { '-' };
        return if number.is_nan() {
            "NaN".into()
        } else {
            format!("{sign}Inf")
        };
    }
    let exact = precision.map(|precision| precision.min(EXACT_DIGITS));
    let zeros = || "0".repeat(precision.unwrap_or(0) - exact.unwrap_or(0));
    match (verb, exact) {
        (b'f', None) => format!("{number}"),
        (b'f', Some(exact)) => format!("{number:.exact$}{}", zeros()),
        (b'e', _) => {
            let (mantissa, exponent) = scientific(number, exact);
            format!("{mantissa}{}e{exponent:+03}", zeros())
        }
        _ => general(number, exact.map(|digits| digits.max(1))),
    }
}

fn scientific(number: f64, decimals: Option<usize>) -> (String, i32) {
    let text = match decimals {
        Some(decimals) => format!("{number:.decimals$e}"),
        None => format!("{number:e}"),
    };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.to_owned(), exponent.parse().unwrap_or(0))
}

/// `%g`: plain for moderate exponents and scientific for others, with no trailing zeros.
fn general(number: f64, digits: Option<usize>) -> String {
    // Ports and counts from a values file: by far the commonest floats.
    if digits.is_none() && number != 0.0 && number.abs() < 1e6 && number.fract() == 0.0 {
        return (number as i32).to_string();
    }
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    let (mantissa, exponent) = scientific(number, digits.map(|digits| digits - 1));
    let limit = digits.map_or(6, |digits| digits as i32);
    if exponent < -4 || exponent >= limit {
        return format!("{}e{exponent:+03}", trimmed(&mantissa));
    }
    let decimals = digits.map(|_| (limit - 1 - exponent) as usize);
    trimmed(&float(number, b'f', decimals))
}

/// The integer mantissa and the binary exponent.
fn decompose(number: f64) -> (u64, i32) {
    let (fraction, biased) = (number.to_bits() & ((1 << 52) - 1), number.to_bits() >> 52);
    match biased as i32 & 0x7ff {
        0 => (fraction, -1074),
        biased => (fraction | 1 << 52, biased - 1075),
    }
}

/// `%x` of a float that is not negative.
fn hex_float(number: f64, precision: Option<usize>) -> String {
    let (mut mantissa, mut exponent) = decompose(number);
    let shift = mantissa.leading_zeros() - 11;
    mantissa <<= shift;
    exponent = if mantissa == 0 {
        0
    } else {
        exponent + 52 - shift as i32
    };
    if let Some(digits @ ..13) = precision {
        let unit = (1u64 << (52 - 4 * digits)) as f64;
        mantissa = ((mantissa as f64 / unit).round_ties_even() * unit) as u64;
        if mantissa == 1 << 53 {
            (mantissa, exponent) = (1 << 52, exponent + 1);
        }
    }
    let digits = format!("{mantissa:014x}");
    let (lead, fraction) = (&digits[..1], digits[1..].trim_end_matches('0'));
    let zeros = "0".repeat(precision.unwrap_or(0).saturating_sub(fraction.len()));
    let point = if fraction.len() + zeros.len() > 0 {
        "."
    } else {
        ""
    };
    format!("0x{lead}{point}{fraction}{zeros}p{exponent:+03}")
}

/// What the `#` flag does: keeps the point, and zeros up to a number of significant digits.
fn keep_point(text: &str, marker: char, digits: usize) -> String {
    let (mantissa, tail) = text.split_at(text.find(marker).unwrap_or(text.len()));
    let significant = mantissa.trim_start_matches(['0', '.']).replace('.', "");
    let present = significant.len().max(usize::from(mantissa == "0"));
    let point = if mantissa.contains('.') { "" } else { "." };
    let zeros = "0".repeat(digits.saturating_sub(present));
    format!("{mantissa}{point}{zeros}{tail}")
}

impl Printer<'_> {
    /// Like the others here, false if the verb does not suit the type.
    pub(super) fn signed(&mut self, number: i64, verb: char) -> bool {
        match verb {
            'c' | 'q' | 'U' => self.unsigned(number as u64, verb),
            _ => self.integer(number < 0, number.unsigned_abs(), verb),
        }
    }

    pub(super) fn unsigned(&mut self, number: u64, verb: char) -> bool {
        let rune = u32::try_from(number).ok().and_then(char::from_u32);
        let text = || rune.unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        match verb {
            'c' => self.pad(text().as_bytes()),
            'q' => self.quoted(text().as_bytes(), '\''),
            'U' => {
                let digits = format!("{number:04X}");
                let zeros = self
                    .spec
                    .precision
                    .unwrap_or(0)
                    .saturating_sub(digits.len());
                let shown = rune.filter(|&rune| self.spec.sharp && utf8::is_print(rune));
                let shown = shown.map_or(String::new(), |rune| format!(" '{rune}'"));
                let text = format!("U+{}{digits}{shown}", "0".repeat(zeros));
                self.pad_with(text.as_bytes(), b' ');
            }
            'v' if self.spec.go_syntax => {
                self.spec.sharp = true;
                self.integer(false, number, 'x');
                self.spec.sharp = false;
            }
            _ => return self.integer(false, number, verb),
        }
        true
    }

    fn sign(&self, negative: bool) -> &'static str {
        match (negative, self.spec.plus, self.spec.space) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (.., true) => " ",
            _ => "",
        }
    }

    fn integer(&mut self, negative: bool, magnitude: u64, verb: char) -> bool {
        let (digits, prefix) = match verb {
            'v' | 'd' => (magnitude.to_string(), ""),
            'b' => (format!("{magnitude:b}"), "0b"),
            'o' | 'O' => (format!("{magnitude:o}"), "0"),
            'x' => (format!("{magnitude:x}"), "0x"),
            'X' => (format!("{magnitude:X}"), "0X"),
            _ => return false,
        };
        let sign = self.sign(negative);
        let least = match (self.spec.precision, self.spec.width) {
            (Some(0), _) if magnitude == 0 => {
                self.pad_with(b"", b' ');
                return true;
            }
            (Some(precision), _) => precision,
            (None, Some(width)) if self.spec.zero => width.saturating_sub(sign.len()),
            _ => 0,
        };
        let zeros = "0".repeat(least.saturating_sub(digits.len()));
        let redundant = prefix == "0" && (magnitude == 0 || !zeros.is_empty());
        let prefix = if self.spec.sharp && !redundant {
            prefix
        } else {
            ""
        };
        let octal = if verb == 'O' { "0o" } else { "" };
        let text = [sign, octal, prefix, &zeros, &digits].concat();
        self.pad_with(text.as_bytes(), b' ');
        true
    }

    pub(super) fn float(&mut self, number: f64, verb: char) -> bool {
        if !"vbeEfFgGxX".contains(verb) {
            return false;
        }
        let sign = self.sign(number.is_sign_negative() && !number.is_nan());
        if !number.is_finite() {
            let text = match (number.is_nan(), sign) {
                (true, _) => [sign, "NaN"],
                (false, "") => ["+", "Inf"],
                (false, _) => [sign, "Inf"],
            };
            self.pad_with(text.concat().as_bytes(), b' ');
            return true;
        }
        let digits = self.float_digits(number.abs(), verb);
        let width = self.spec.width.filter(|_| self.spec.zero).unwrap_or(0);
        let zeros = "0".repeat(width.saturating_sub(sign.len() + digits.len()));
        self.pad([sign, &zeros, &digits].concat().as_bytes());
        true
    }

    fn float_digits(&self, number: f64, verb: char) -> String {
        let precision = self.spec.precision;
        let or_six = precision.unwrap_or(6);
        let (mut text, marker, kept_digits) = match verb {
            'b' => {
                let (mantissa, exponent) = decompose(number);
                return format!("{mantissa}p{exponent:+}");
            }
            'e' | 'E' => (float(number, b'e', Some(or_six)), 'e', 0),
            'f' | 'F' => (float(number, b'f', Some(or_six)), 'e', 0),
            'x' => (hex_float(number, precision), 'p', or_six),
            'X' => (hex_float(number, precision), 'p', 0),
            _ => (float(number, b'g', precision), 'e', or_six),
        };
        if self.spec.sharp {
            text = keep_point(&text, marker, kept_digits);
        }
        if verb.is_ascii_uppercase() {
            text.make_ascii_uppercase();
        }
        text
    }
}
