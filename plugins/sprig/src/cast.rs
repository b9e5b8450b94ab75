//! The loose conversions with which Sprig takes an `interface{}`. What does not convert is 0.

use kitbag_gotmpl::{Kind, Result, Str, Value, fmt, strconv};

pub(crate) fn string(value: &Value) -> Result<Str> {
    if let Value::String(string) | Value::Bytes(string) = value {
        return Ok(string.clone());
    }
    let mut out = Vec::new();
    fmt::display(&mut out, value)?;
    Ok(out.into())
}

/// The elements that are not nil, or else the value itself.
pub(crate) fn strings(value: &Value) -> Result<Vec<Str>> {
    let items = value.items().unwrap_or(std::slice::from_ref(value).into());
    let present = items.iter().filter(|item| !item.is_nil());
    present.map(string).collect()
}

pub(crate) fn int(value: &Value) -> i64 {
    match value {
        Value::Bool(value) => (*value).into(),
        Value::Float(number) => truncate(*number),
        Value::String(string) => {
            let number = strconv::parse_prefixed_int(without_zero_decimals(&string.text()));
            number.and_then(|n| n.try_into().ok()).unwrap_or(0)
        }
        // A month or a weekday converts, but a duration does not.
        Value::Object(object) if object.type_of().kind != Kind::Int => 0,
        _ => value.integer().unwrap_or(0) as i64,
    }
}

pub(crate) fn float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::Uint64(number) => *number as f64,
        Value::String(string) => strconv::parse_float(&string.text()).unwrap_or(0.0),
        _ => int(value) as f64,
    }
}

/// Go's `int64(f)` on amd64, where all that does not fit becomes the least integer.
fn truncate(number: f64) -> i64 {
    if number < i64::MAX as f64 {
        number as i64
    } else {
        i64::MIN
    }
}

/// `1.00` reads as 1, while `1.5` reads as nothing.
fn without_zero_decimals(text: &str) -> &str {
    let whole = text.trim_end_matches('0').strip_suffix('.');
    whole.filter(|_| text.ends_with('0')).unwrap_or(text)
}
