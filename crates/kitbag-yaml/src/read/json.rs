//! Turns a tree into JSON, as text or as a value.

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Node, View};

impl Node<'_> {
    /// Compact JSON text with sorted keys.
    pub fn to_json(self) -> String {
        let mut json = String::with_capacity(1024);
        self.write_json(&mut json);
        json
    }

    /// This is hand-written for the megabytes of a chart's CRDs: serde_json is several times slower.
    fn write_json(self, out: &mut String) {
        match self.view() {
            View::Str(text) => write_string(text, out),
            View::Seq(items) => {
                out.push('[');
                for (index, item) in items.enumerate() {
                    if index > 0 {
                        out.push(',');
                    }
                    item.write_json(out);
                }
                out.push(']');
            }
            View::Map(entries) => {
                out.push('{');
                for (index, (key, value)) in entries.enumerate() {
                    if index > 0 {
                        out.push(',');
                    }
                    write_string(key, out);
                    out.push(':');
                    value.write_json(out);
                }
                out.push('}');
            }
            _ => out.push_str(&serde_json::to_string(&self).expect("a scalar has a JSON form")),
        }
    }

    /// The same as [`Self::to_json`], as a value.
    pub fn to_value(self) -> Value {
        serde_json::to_value(self).expect("a tree has only string keys")
    }
}

fn write_string(mut text: &str, out: &mut String) {
    out.push('"');
    while let Some(at) = first_to_escape(text.as_bytes()) {
        out.push_str(&text[..at]);
        match text.as_bytes()[at] {
            b'"' => out.push_str("\\\""),
            b'\\' => out.push_str("\\\\"),
            b'\n' => out.push_str("\\n"),
            _ => {
                let quoted = Value::from(&text[at..=at]).to_string();
                out.push_str(quoted.trim_matches('"'));
            }
        }
        text = &text[at + 1..];
    }
    out.push_str(text);
    out.push('"');
}

fn first_to_escape(bytes: &[u8]) -> Option<usize> {
    let needs_escape = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    // With no early exit inside a block, its test compiles to a few vector instructions.
    let is_clean = |block: &&[u8; 16]| !block.iter().fold(false, |any, b| any | needs_escape(b));
    let clean = 16 * bytes.as_chunks().0.iter().take_while(is_clean).count();
    Some(clean + bytes[clean..].iter().position(needs_escape)?)
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.view() {
            View::Null => out.serialize_unit(),
            View::Bool(value) => out.serialize_bool(value),
            View::Int(value) => out.serialize_i64(value),
            View::Uint(value) => out.serialize_u64(value),
            // Go writes `1.0` as `1`, so the API server takes it for an integer field.
            View::Float(value) if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => {
                out.serialize_i64(value as i64)
            }
            View::Float(value) => out.serialize_f64(value),
            View::Str(text) => out.serialize_str(text),
            View::Seq(items) => out.collect_seq(items),
            View::Map(entries) => out.collect_map(entries),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_are_escaped_as_serde_json_escapes_them() {
        for special in ('\0'..='\x7F').chain(['é', '😀']) {
            for before in [0, 1, 15, 16, 17, 40] {
                let text = format!("{0}{special}{0}{special}", "a".repeat(before));
                let mut written = String::new();
                write_string(&text, &mut written);
                assert_eq!(written, Value::from(text).to_string());
            }
        }
    }
}
