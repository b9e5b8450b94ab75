//! Passes JSON to CEL, the language of users' health checks and of a CRD's validation rules.

use std::collections::HashMap;

use serde_json::Value;

/// Converts JSON to a CEL value. Going through serde would make every whole number unsigned.
pub(crate) fn value(json: &Value) -> cel::Value {
    match json {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or(f64::NAN).into(),
        },
        Value::String(text) => text.clone().into(),
        Value::Array(items) => items.iter().map(value).collect::<Vec<_>>().into(),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, json)| (key.clone(), value(json)));
            entries.collect::<HashMap<_, _>>().into()
        }
    }
}
