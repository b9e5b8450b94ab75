//! The predicted change to one object, in a form that is safe to show.

use kitbag_plan::ObjectId;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Effect {
    Create,
    Change,
    Adopt,
    Recreate,
    Delete,
    Spare,
    Conflict,
    Refused,
}

impl Effect {
    /// The name that `kitbag diff` prints.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "Create",
            Self::Change => "Change",
            Self::Adopt => "Adopt",
            Self::Recreate => "Recreate",
            Self::Delete => "Delete",
            Self::Spare => "Spare",
            Self::Conflict => "Conflict",
            Self::Refused => "Refused",
        }
    }
}

/// What would happen to one object. It holds no Secret's data.
#[derive(Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub id: ObjectId,
    pub effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub before: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub after: Value,
}

impl Change {
    pub(super) fn between(
        id: &ObjectId,
        effect: Effect,
        mut before: Value,
        mut after: Value,
    ) -> Self {
        [&mut before, &mut after].into_iter().for_each(drop_noise);
        if id.is_secret() {
            hide_data(&mut before, &mut after);
        }
        Self {
            id: id.clone(),
            effect,
            reason: None,
            before,
            after,
        }
    }

    pub(super) fn because(id: &ObjectId, effect: Effect, reason: String) -> Self {
        Self {
            reason: Some(reason),
            ..Self::between(id, effect, Value::Null, Value::Null)
        }
    }
}

/// Removes the fields that the server maintains, and kubectl's copy of the object, which may hold a
/// Secret's data.
fn drop_noise(object: &mut Value) {
    let mut remove = |parent: &str, keys: &[&str]| {
        if let Some(Value::Object(map)) = object.pointer_mut(parent) {
            map.retain(|key, _| !keys.contains(&key.as_str()));
        }
    };
    remove("", &["status"]);
    remove("/metadata", &["creationTimestamp", "generation", "uid"]);
    remove(
        "/metadata",
        &["managedFields", "ownerReferences", "resourceVersion"],
    );
    let copy = "kubectl.kubernetes.io/last-applied-configuration";
    remove("/metadata/annotations", &[copy]);
}

/// Replaces a Secret's values with placeholders that show only whether they differ.
fn hide_data(before: &mut Value, after: &mut Value) {
    for field in ["data", "stringData"] {
        let (old, new) = (before[field].clone(), after[field].clone());
        for (object, other, changed) in [
            (&mut *before, new, "(hidden, old)"),
            (&mut *after, old, "(hidden, new)"),
        ] {
            match object.get_mut(field) {
                Some(Value::Object(entries)) => entries.iter_mut().for_each(|(key, value)| {
                    let differs = other.get(key).is_some_and(|other| other != value);
                    *value = if differs { changed } else { "(hidden)" }.into();
                }),
                Some(malformed) => *malformed = "(hidden)".into(),
                None => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn effects_keep_their_public_names() {
        use Effect::*;
        let effects = [
            Create, Change, Adopt, Recreate, Delete, Spare, Conflict, Refused,
        ];
        let names = "Create Change Adopt Recreate Delete Spare Conflict Refused";
        assert_eq!(effects.map(Effect::as_str).join(" "), names);
        assert_eq!(json!(effects), json!(effects.map(Effect::as_str)));
    }
}
