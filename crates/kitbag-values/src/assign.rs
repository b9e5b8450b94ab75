//! Finds the place that a key names, making the objects and lists on the way.

use serde_json::{Map, Value};

use super::syntax::{Fault, Step};

pub fn place<'v>(root: &'v mut Value, key: &[Step]) -> Result<&'v mut Value, Fault> {
    let mut here = root;
    for (position, step) in key.iter().enumerate() {
        let next = key.get(position + 1);
        let empty = || match next {
            Some(Step::Field(_)) => Value::Object(Map::new()),
            Some(Step::Index(_)) => Value::Array(Vec::new()),
            None => Value::Null,
        };
        here = match step {
            Step::Field(name) => {
                let fields = here.as_object_mut().ok_or(Fault::Clash("mapping"))?;
                fields.entry(name).or_insert_with(empty)
            }
            Step::Index(index) => {
                let items = here.as_array_mut().ok_or(Fault::Clash("list"))?;
                items.resize(items.len().max(index + 1), Value::Null);
                let item = &mut items[*index];
                // Helm lets a mapping replace any item of a list, though not any field.
                if item.is_null() || (matches!(next, Some(Step::Field(_))) && !item.is_object()) {
                    *item = empty();
                }
                item
            }
        };
    }
    Ok(here)
}
