//! Sets of fields, in the form that `managedFields` has.

use serde_json::{Map, Value, json};

pub type Set = Map<String, Value>;

pub fn has(set: &Set, path: &[&str]) -> bool {
    match path.split_first() {
        Some((&key, [])) => set.contains_key(key),
        Some((&key, rest)) => {
            (set.get(key).and_then(Value::as_object)).is_some_and(|it| has(it, rest))
        }
        None => true,
    }
}

pub fn union(into: &mut Set, from: &Set) {
    for (key, child) in from {
        match (into.get_mut(key), child) {
            (Some(Value::Object(into)), Value::Object(from)) => union(into, from),
            _ => drop(into.insert(key.clone(), child.clone())),
        }
    }
}

/// Moves a path out of a set, with the parents that held nothing else.
pub fn extract(set: &mut Set, path: &[&str]) -> Set {
    let Some((&key, rest)) = path.split_first() else {
        return std::mem::take(set);
    };
    let Some(Value::Object(child)) = set.get_mut(key) else {
        return Set::new();
    };
    let found = extract(child, rest);
    if found.is_empty() && !rest.is_empty() {
        return found;
    }
    if child.keys().all(|key| key == ".") {
        set.remove(key);
    }
    Set::from_iter([(key.to_owned(), found.into())])
}

/// Moves out of a set the fields that `object` lacks or leaves empty.
pub fn extract_unset(set: &mut Set, object: &Value) -> Set {
    let mut unset = Set::new();
    set.retain(|key, below| {
        let value = member(object, key).filter(|value| !is_placeholder(value));
        match (value, below) {
            (None, below) => {
                unset.insert(key.clone(), below.take());
                false
            }
            (Some(value), Value::Object(below)) if !below.is_empty() => {
                let found = extract_unset(below, value);
                unset.extend((!found.is_empty()).then(|| (key.clone(), found.into())));
                !below.keys().all(|key| key == ".")
            }
            _ => true,
        }
    });
    unset
}

/// The part of an object that one key of a set stands for.
fn member<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    let mut items = object.as_array().into_iter().flatten();
    match key.split_once(':') {
        Some(("f", name)) => object.get(name),
        Some(("k", key)) => {
            let key = serde_json::from_str(key).ok()?;
            items.find(|item| has_key(item, &key))
        }
        Some((_, value)) => {
            let value: Value = serde_json::from_str(value).ok()?;
            items.find(|item| **item == value)
        }
        None => Some(object),
    }
}

/// Whether a list's item is the one with this key. A part of the key that is left out has its default.
pub fn has_key(item: &Value, key: &Set) -> bool {
    (key.iter()).all(|(name, value)| item.get(name).is_none_or(|own| own == value))
}

pub fn is_placeholder(value: &Value) -> bool {
    value.is_null() || *value == json!("") || *value == json!([]) || *value == json!({})
}
