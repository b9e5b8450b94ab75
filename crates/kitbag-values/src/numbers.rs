//! Spells each number as the API server does in a custom resource.
//!
//! A revision is identified by the text of its config. So the same values must have the same text,
//! whether they are kept in `spec.config` or in a Secret.

use serde_json::{Number, Value};

/// Writes `1.0` as `1`, and rounds an integer that does not fit 64 signed bits as a float would.
pub fn normalize(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(normalize),
        Value::Array(items) => items.iter_mut().for_each(normalize),
        Value::Number(number) if !number.is_i64() => {
            if let Some(integer) = as_integer(number) {
                *number = integer;
            }
        }
        _ => {}
    }
}

/// Like Go, Rust prints a whole float as its shortest digits, padded with zeros.
fn as_integer(number: &Number) -> Option<Number> {
    let text = number.as_f64()?.to_string();
    let signed = text.parse::<i64>().map(Number::from);
    let whole = signed.or_else(|_| text.parse::<u64>().map(Number::from));
    whole.ok().or_else(|| Number::from_f64(number.as_f64()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_float_becomes_an_integer_where_one_holds_it() {
        for (given, expected) in [
            ("[1.0,{\"a\":-2e3}]", "[1,{\"a\":-2000}]"),
            ("-0.0", "0"),
            ("0.5", "0.5"),
            ("9007199254740993", "9007199254740993"),
            ("9223372036854775808", "9223372036854776000"),
            ("18446744073709551615", "1.8446744073709552e19"),
            ("1e30", "1e30"),
        ] {
            let mut value: Value = serde_json::from_str(given).unwrap();
            normalize(&mut value);
            let expected: Value = serde_json::from_str(expected).unwrap();
            assert_eq!(value.to_string(), expected.to_string(), "{given}");
        }
    }
}
