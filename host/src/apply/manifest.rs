//! One object as its bundle wants it, put in the form that a create and an apply treat alike.

use std::collections::HashSet;
use std::fmt;
use std::io::Read;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::bufread::{DeflateDecoder, DeflateEncoder};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::id::ObjectId;
use super::order::is_built_in;

/// JSON, deflated: a plan stays in memory for as long as its objects are watched.
#[derive(Clone, PartialEq, Eq)]
pub struct Manifest(Box<[u8]>);

impl Manifest {
    pub fn new(json: &str) -> Self {
        Self(read_all(DeflateEncoder::new(json.as_bytes(), Compression::fast())).into())
    }

    pub fn text(&self) -> String {
        String::from_utf8(read_all(DeflateDecoder::new(&*self.0))).expect("it was made from text")
    }

    /// Null, which the server refuses, in place of anything that cannot take labels and annotations.
    pub fn value(&self) -> Value {
        let value: Value = serde_json::from_str(&self.text()).unwrap_or_default();
        let metadata = &value["metadata"];
        let maps = [
            &value,
            metadata,
            &metadata["labels"],
            &metadata["annotations"],
        ];
        let fits = maps.iter().all(|map| map.is_object() || map.is_null());
        if fits { value } else { Value::Null }
    }
}

fn read_all(mut codec: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    codec
        .read_to_end(&mut bytes)
        .expect("the codec reads its own bytes from memory");
    bytes
}

/// It may be a Secret.
impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Manifest")
    }
}

impl Serialize for Manifest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.text())
            .map_err(serde::ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Manifest {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::new(Box::<RawValue>::deserialize(deserializer)?.get()))
    }
}

/// Drops what only the server may set, and mends what an apply would trip over.
pub fn normalise(object: &mut Map<String, Value>, id: &ObjectId, warn: &mut impl FnMut(String)) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        let references = metadata.get("ownerReferences").and_then(Value::as_array);
        if references.is_some_and(|references| !references.is_empty()) {
            warn(format!("{id}: its ownerReferences are left out"));
        }
        metadata.retain(|key, _| {
            matches!(
                key.as_str(),
                "name" | "labels" | "annotations" | "finalizers"
            )
        });
        metadata.values_mut().for_each(drop_nulls);
        metadata.retain(|_, value| !value.is_null());
    }
    if !is_built_in(&id.group) {
        return;
    }
    object.remove("status");
    if id.is_crd() {
        return;
    }
    object.retain(|_, value| !value.is_null());
    if matches!(id.group_kind(), ("", "Secret" | "ConfigMap")) {
        blank_null_entries(object);
    }
    for value in object.values_mut() {
        drop_nulls(value);
        drop_repeats(value, &mut |what| {
            warn(format!("{id}: {what}; the last is kept"))
        });
    }
    if id.group_kind() == ("", "Secret") {
        encode_string_data(object);
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// `key:` with nothing after it makes an empty entry, which pods may mount.
fn blank_null_entries(object: &mut Map<String, Value>) {
    for field in ["data", "stringData", "binaryData"] {
        let entries = object
            .get_mut(field)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten();
        entries
            .filter(|(_, value)| value.is_null())
            .for_each(|(_, value)| *value = "".into());
    }
}

/// An apply refuses a list that has one name twice. The kubelet takes the last.
fn drop_repeats(value: &mut Value, warn: &mut impl FnMut(String)) {
    match value {
        Value::Object(map) => {
            for (field, value) in map {
                if let ("env" | "imagePullSecrets", Value::Array(items)) =
                    (field.as_str(), &mut *value)
                {
                    let mut later = HashSet::new();
                    items.reverse();
                    items.retain(|item| {
                        let first = later.insert(item["name"].to_string());
                        if !first {
                            warn(format!("{field} lists {} twice", item["name"]));
                        }
                        first
                    });
                    items.reverse();
                }
                drop_repeats(value, warn);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| drop_repeats(item, warn)),
        _ => {}
    }
}

/// The server moves `stringData` to `data` after it records who owns what, so keys that were sent
/// that way would be neither watched nor dropped.
fn encode_string_data(secret: &mut Map<String, Value>) {
    let well_formed = secret.get("data").is_none_or(Value::is_object)
        && secret
            .get("stringData")
            .and_then(Value::as_object)
            .is_some_and(|map| map.values().all(Value::is_string));
    if well_formed && let Some(Value::Object(entries)) = secret.remove("stringData") {
        let data = secret.entry("data").or_insert_with(|| Map::new().into());
        for (key, text) in entries {
            data[key] = BASE64_STANDARD
                .encode(text.as_str().unwrap_or_default())
                .into();
        }
    }
}

/// Takes a Secret's data, in each spelling that a server may quote, out of a message.
pub fn redact(mut message: String, secret: &Value) -> String {
    let values = ["data", "stringData"]
        .into_iter()
        .filter_map(|field| secret[field].as_object());
    let mut spellings = Vec::new();
    for value in values.flat_map(Map::values) {
        let stored = value.as_str().map_or_else(|| value.to_string(), Into::into);
        let decoded = BASE64_STANDARD.decode(&stored).unwrap_or_default();
        for text in [stored, String::from_utf8_lossy(&decoded).into_owned()] {
            for line in text.lines().map(str::trim).filter(|line| line.len() > 2) {
                spellings.extend([
                    line.to_owned(),
                    line.replace('\\', "\\\\").replace('"', "\\\""),
                ]);
            }
        }
    }
    spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    for spelling in spellings {
        message = message.replace(&spelling, "***");
    }
    message
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::apply::Address;

    fn normalised(kind: &str, mut object: Value) -> (Value, Vec<String>) {
        let (id, mut warnings) = (Address::core(kind, "shop", "a").id, Vec::new());
        normalise(object.as_object_mut().unwrap(), &id, &mut |warning| {
            warnings.push(warning)
        });
        (object, warnings)
    }

    #[test]
    fn an_exported_object_loses_what_the_server_set() {
        let metadata = json!({"name": "a", "uid": "1", "resourceVersion": "2", "labels": null});
        let (object, _) = normalised(
            "Pod",
            json!({"metadata": metadata, "spec": {"a": null}, "status": {}}),
        );
        assert_eq!(object, json!({"metadata": {"name": "a"}, "spec": {}}));
    }

    #[test]
    fn of_two_env_entries_the_last_is_kept() {
        let env = json!([{"name": "A", "value": "1"}, {"name": "B"}, {"name": "A", "value": "2"}]);
        let (object, warnings) = normalised("Pod", json!({"spec": {"containers": [{"env": env}]}}));
        assert_eq!(
            object["spec"]["containers"][0]["env"],
            json!([{"name": "B"}, {"name": "A", "value": "2"}])
        );
        assert_eq!(
            warnings,
            ["Pod shop/a: env lists \"A\" twice; the last is kept"]
        );
    }

    #[test]
    fn string_data_becomes_data_and_wins() {
        let secret =
            json!({"data": {"a": "eA==", "b": "eA=="}, "stringData": {"a": "y", "c": null}});
        assert_eq!(
            normalised("Secret", secret).0,
            json!({"data": {"a": "eQ==", "b": "eA==", "c": ""}})
        );
    }

    #[test]
    fn each_spelling_of_a_secret_is_redacted() {
        let encoded = BASE64_STANDARD.encode("pass\"word\nline two");
        let secret = json!({"data": {"a": encoded}, "stringData": {"pin": 90210}});
        let message = format!(r#"bad {encoded}, "pass\"word\nline two" and 90210"#);
        assert_eq!(redact(message, &secret), r#"bad ***, "***\n***" and ***"#);
    }

    #[test]
    fn what_cannot_be_marked_reads_as_null() {
        for json in [
            "1",
            r#"{"metadata": []}"#,
            r#"{"metadata": {"annotations": "a"}}"#,
            // serde_json reads this map as the JSON in its string.
            r#"{"metadata": {"labels": {"$serde_json::private::RawValue": "1"}}}"#,
        ] {
            assert_eq!(Manifest::new(json).value(), Value::Null, "{json}");
        }
        let object = json!({"metadata": {"labels": {}}});
        assert_eq!(Manifest::new(&object.to_string()).value(), object);
    }
}
