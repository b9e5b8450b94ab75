//! Reads values files, and merges values as Helm does.

use serde_json::{Map, Value};

use crate::error::Error;

/// Reads a YAML or JSON file of values. Its documents are merged in order, to one object.
pub fn parse(file: &[u8]) -> Result<Value, Error> {
    let text = str::from_utf8(file).map_err(|_| Error::Encoding)?;
    // Helm reads by lines, so a block scalar at the very end has a line break too.
    let text = format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
    let mut values = Value::Object(Map::new());
    for document in kitbag_yaml::documents(&text) {
        let document = document.map_err(Error::Yaml)?;
        match document.root().to_value() {
            Value::Null => {}
            mapping @ Value::Object(_) => merge(&mut values, mapping),
            _ => return Err(Error::NotAMapping(document.line())),
        }
    }
    Ok(values)
}

/// Lays `upper` over `base`. Objects merge key by key; anything else, a list too, replaces.
pub fn merge(base: &mut Value, upper: Value) {
    match (base, upper) {
        (Value::Object(base), Value::Object(upper)) => {
            for (key, value) in upper {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, upper) => *base = upper,
    }
}
