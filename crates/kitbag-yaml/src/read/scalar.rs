//! What a scalar's text means to go-yaml: YAML 1.1 without its dates and base-60 numbers.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Error;
use super::tree::Data;

/// The value of an unquoted, untagged scalar.
#[inline]
pub(super) fn plain(text: Cow<'_, str>) -> Data<'_> {
    let resolved = match text.as_bytes().first() {
        None => Some(Data::Null),
        Some(b'y' | b'Y' | b'n' | b'N' | b't' | b'T' | b'f' | b'F' | b'o' | b'O' | b'~') => {
            word(&text)
        }
        Some(b'0'..=b'9' | b'+' | b'-' | b'.') => word(&text).or_else(|| number(&text)),
        Some(_) => None,
    };
    resolved.unwrap_or(Data::Str(text))
}

/// The value of a scalar with a tag. One that go-yaml does not know leaves a string.
pub(super) fn tagged<'t>(tag: &str, text: Cow<'t, str>, line: u32) -> Result<Data<'t>, Error> {
    let verbatim = || tag.strip_prefix("!<tag:yaml.org,2002:")?.strip_suffix('>');
    let name = tag.strip_prefix("!!").or_else(verbatim).unwrap_or_default();
    let mismatch = || Error::new(line, &format!("the value is not a valid !!{name}"));
    match name {
        "binary" => {
            let bytes = STANDARD.decode(text.replace(['\n', '\r'], ""));
            let bytes = bytes.map_err(|_| mismatch())?;
            let text = String::from_utf8_lossy(&bytes).into_owned();
            Ok(Data::Str(text.into()))
        }
        "null" | "bool" | "int" | "float" => match (name, plain(text)) {
            ("float", Data::Int(value)) => Ok(Data::Float(value as f64)),
            ("null", data @ Data::Null)
            | ("bool", data @ Data::Bool(_))
            | ("int", data @ (Data::Int(_) | Data::Uint(_)))
            | ("float", data @ Data::Float(_)) => Ok(data),
            _ => Err(mismatch()),
        },
        _ => Ok(Data::Str(text)),
    }
}

/// The string that a value becomes as a JSON key.
#[inline]
pub(super) fn key(data: Data<'_>, line: u32) -> Result<Cow<'_, str>, Error> {
    let refuse = |message| Err(Error::new(line, message));
    match data {
        Data::Str(text) => Ok(text),
        Data::Bool(value) => Ok(value.to_string().into()),
        Data::Int(value) => Ok(value.to_string().into()),
        Data::Uint(value) => Ok(value.to_string().into()),
        Data::Float(value) => Ok(float_key(value as f32).into()),
        Data::Null => refuse("a key is null; quote it if it is meant as text"),
        Data::Seq(_) | Data::Map(_) => {
            refuse("a key is a list or a mapping; is this a template that was not rendered?")
        }
    }
}

/// Go's `%g`, at the single precision that sigs.k8s.io/yaml gives keys.
fn float_key(value: f32) -> String {
    let scientific = format!("{value:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific.replace("inf", ".inf").replace("NaN", ".nan");
    };
    match exponent.parse::<i32>() {
        Ok(exponent) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => value.to_string(),
    }
}

fn word(text: &str) -> Option<Data<'static>> {
    Some(match text {
        "~" | "null" | "Null" | "NULL" => Data::Null,
        "true" | "True" | "TRUE" | "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => {
            Data::Bool(true)
        }
        "false" | "False" | "FALSE" | "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => {
            Data::Bool(false)
        }
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Data::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Data::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Data::Float(f64::NAN),
        _ => return None,
    })
}

fn number(text: &str) -> Option<Data<'static>> {
    if !text.contains('_') {
        return integer(text).or_else(|| float(text));
    }
    // go-yaml drops every underscore, except after a leading dot, where Go's own rule holds.
    let digits_around = |(at, _)| {
        let digit = |index: usize| text.as_bytes().get(index).is_some_and(u8::is_ascii_digit);
        digit(at - 1) && digit(at + 1)
    };
    if text.starts_with('.') && !text.match_indices('_').all(digits_around) {
        return None;
    }
    number(&text.replace('_', ""))
}

fn integer(text: &str) -> Option<Data<'static>> {
    if let Some(Ok(value)) = text
        .strip_prefix("0b")
        .map(|signed| i64::from_str_radix(signed, 2))
    {
        return Some(Data::Int(value));
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') {
        return 0_i64.checked_sub_unsigned(magnitude).map(Data::Int);
    }
    match i64::try_from(magnitude) {
        Ok(value) => Some(Data::Int(value)),
        Err(_) => (!text.starts_with('+')).then_some(Data::Uint(magnitude)),
    }
}

/// Rust's syntax is go-yaml's, apart from `inf` and `nan`, which are not finite.
fn float(text: &str) -> Option<Data<'static>> {
    let value: f64 = text.parse().ok()?;
    value.is_finite().then_some(Data::Float(value))
}
