//! Makes template values from YAML and JSON, with the Go types that Helm gives them.

use std::borrow::Cow;
use std::{fmt, iter};

use kitbag_gotmpl::{Entries, List, Map, Value};
use kitbag_sdk::yaml::{self, Node, View};
use kitbag_sdk::{Failure, Host, serde_json};
use kitbag_sprig::json;

use crate::chart::File;

/// Helm reads YAML by way of JSON, so every number is a `float64`.
pub fn from_yaml(node: Node<'_>) -> Value {
    match node.view() {
        View::Null => Value::Nil,
        View::Bool(value) => value.into(),
        View::Int(number) => Value::Float(number as f64),
        View::Uint(number) => Value::Float(number as f64),
        View::Float(number) => Value::Float(number),
        View::Str(text) => text.into(),
        View::Seq(items) => List::new(items.map(from_yaml).collect()).into(),
        View::Map(pairs) => Map::from_iter(pairs.map(|(key, node)| (key, from_yaml(node)))).into(),
    }
}

/// An object of the cluster, in which whole numbers are `int64`.
pub fn from_cluster(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Nil,
        Json::Bool(value) => (*value).into(),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => Value::Int64(whole),
            None => number.as_f64().map_or(Value::Nil, Value::Float),
        },
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => List::from_iter(items.iter().map(from_cluster)).into(),
        Json::Object(pairs) => {
            Map::from_iter(pairs.iter().map(|(k, v)| (k.as_str(), from_cluster(v)))).into()
        }
    }
}

/// The text that a scalar gives in a field of Go's type `string`.
pub fn scalar_text(node: Node<'_>) -> Option<Cow<'_, str>> {
    Some(match node.view() {
        View::Null => "".into(),
        View::Str(text) => text.into(),
        View::Bool(value) => value.to_string().into(),
        View::Int(number) => number.to_string().into(),
        View::Uint(number) => number.to_string().into(),
        View::Float(number) => {
            // It passes through a float32, so `appVersion: 1.10` is "1.1".
            let shortest = (number as f32).to_string().parse().unwrap_or(number);
            kitbag_gotmpl::fmt::float(shortest, b'g', None).into()
        }
        View::Seq(_) | View::Map(_) => return None,
    })
}

/// Reads a `values.yaml`, whose later documents override the earlier.
pub fn defaults(file: &File, host: &dyn Host) -> Result<Map, Failure> {
    let text = file.read_stream(host)?;
    let values = Map::new();
    for document in yaml::documents(&text) {
        let document = document.map_err(|error| file.yaml_fault(error))?;
        match from_yaml(document.root()) {
            Value::Nil => {}
            Value::Map(later) => overlay(&values, std::mem::take(&mut later.entries_mut())),
            _ => {
                return Err(file
                    .fault("values must be a mapping")
                    .at_line(document.line()));
            }
        }
    }
    Ok(values)
}

fn overlay(base: &Map, later: Entries) {
    for (key, value) in later {
        match (base.get(&key), value) {
            (Some(Value::Map(old)), Value::Map(new)) => overlay(&old, new.entries().clone()),
            (_, value) => base.insert(key, value),
        }
    }
}

/// The user's values.
pub fn config(host: &dyn Host) -> Result<Map, Failure> {
    let fault = |error: kitbag_gotmpl::Error| Failure::new(format_args!("config: {error}"));
    let text = host.config();
    let mut config = json::decode(text.as_bytes()).map_err(fault)?;
    if let Some(quoted) = quote_set_integers(&text) {
        config = with_integers(config, &json::decode(&quoted).map_err(fault)?);
    }
    config.as_map().cloned().map_err(fault)
}

/// An integer from `--set` is an `int64` where every other number is a `float64`. The host
/// marks one by a space before it, in JSON that has no other. This makes strings of them.
fn quote_set_integers(json: &str) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(json.len());
    let mut bytes = json.bytes().peekable();
    let mut in_string = false;
    while let Some(byte) = bytes.next() {
        out.push(byte);
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => out.extend(bytes.next()),
            b' ' if !in_string && matches!(bytes.peek(), Some(b'-' | b'0'..=b'9')) => {
                out.push(b'"');
                out.extend(iter::from_fn(|| {
                    bytes.next_if(|next| !b",]}".contains(next))
                }));
                out.push(b'"');
            }
            _ => {}
        }
    }
    (out.len() > json.len()).then_some(out)
}

/// Makes an `int64` of each number that is a string in `quoted`.
fn with_integers(value: Value, quoted: &Value) -> Value {
    match (&value, quoted) {
        (Value::Float(_), Value::String(digits)) => {
            digits.text().parse().map_or(value, Value::Int64)
        }
        (Value::List(items), Value::List(quoted)) => {
            let pairs = items.iter().zip(quoted.iter());
            List::from_iter(pairs.map(|(item, quoted)| with_integers(item.clone(), quoted))).into()
        }
        (Value::Map(map), Value::Map(quoted)) => {
            let pairs = map.snapshot().into_iter().zip(quoted.snapshot());
            Map::from_iter(pairs.map(|((key, item), (_, q))| (key, with_integers(item, &q)))).into()
        }
        _ => value,
    }
}

/// A copy that shares no map with the original.
pub fn copy(map: &Map) -> kitbag_gotmpl::Result<Map> {
    Value::Map(map.clone()).deep_copy()?.as_map().cloned()
}

/// The table at a dotted path.
pub fn table(root: &Map, path: &str) -> Option<Map> {
    path.split('.')
        .try_fold(root.clone(), |map, key| match map.get(key)? {
            Value::Map(inner) => Some(inner),
            _ => None,
        })
}

/// The value at a dotted path, unless it is a table.
pub fn leaf(root: &Map, path: &str) -> Option<Value> {
    let value = match path.rsplit_once('.') {
        Some((parent, key)) => table(root, parent)?.get(key),
        None => root.get(path),
    };
    value.filter(|value| !matches!(value, Value::Map(_)))
}

/// The way to a value, for messages. It lives on the stack of the walk that follows it.
pub enum Path<'a> {
    Root,
    Key(&'a Path<'a>, &'a [u8]),
    Index(&'a Path<'a>, usize),
}

impl<'a> Path<'a> {
    pub fn key(&'a self, key: &'a [u8]) -> Self {
        Self::Key(self, key)
    }

    pub fn index(&'a self, index: usize) -> Self {
        Self::Index(self, index)
    }
}

/// As `--set` spells it.
impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => f.write_str("the top level"),
            Self::Key(Self::Root, key) => String::from_utf8_lossy(key).fmt(f),
            Self::Key(parent, key) => write!(f, "{parent}.{}", String::from_utf8_lossy(key)),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_marked_numbers_become_integers() {
        let text = r#"{"a":12345678,"b":[ -9007199254740993,1],"c":"\" 5","d":{"e": 12345678}}"#;
        let quoted = json::decode(&quote_set_integers(text).unwrap()).unwrap();
        let config = with_integers(json::decode(text.as_bytes()).unwrap(), &quoted);
        let mut printed = Vec::new();
        kitbag_gotmpl::fmt::display(&mut printed, &config).unwrap();
        let expected = r#"map[a:1.2345678e+07 b:[-9007199254740993 1] c:" 5 d:map[e:12345678]]"#;
        assert_eq!(String::from_utf8(printed).unwrap(), expected);
        assert_eq!(quote_set_integers(r#"{"a":" 1"}"#), None);
    }
}
