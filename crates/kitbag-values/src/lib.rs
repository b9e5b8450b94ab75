//! Builds an installation's config from values files and assignments, by Helm's rules.
//!
//! A `null` is kept: it is the plugin that takes it to mean "delete this default". Errors name keys
//! and lines, never values, which may be secret.

mod assign;
mod config;
pub mod numbers;
mod syntax;

use serde_json::{Map, Value};

pub use self::config::{Config, Flag};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the file is not UTF-8")]
    Encoding,
    #[error("{0}")]
    Yaml(kitbag_yaml::Error),
    #[error("line {0}: values must be a mapping of keys to values")]
    NotAMapping(u32),
    #[error("key {key:?} {fault}")]
    Key { key: String, fault: syntax::Fault },
    #[error("not valid JSON: {0}")]
    Json(serde_json::Error),
}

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
