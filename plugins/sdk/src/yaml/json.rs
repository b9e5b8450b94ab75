//! Turns a tree into JSON, as text or as a value.

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Node, View};

impl Node<'_> {
    /// Compact JSON text with sorted keys.
    pub fn to_json(self) -> String {
        serde_json::to_string(&self).expect("a tree has only string keys")
    }

    /// The same as [`Self::to_json`], as a value.
    pub fn to_value(self) -> Value {
        serde_json::to_value(self).expect("a tree has only string keys")
    }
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
