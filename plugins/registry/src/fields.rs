//! Reaching into values whose shape [`crate::shape`] has checked, where a field may be absent.

use serde_json::Value;

/// The items of a list, or none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The items of a field that is a list, or none. Unlike indexing, this adds no field.
pub fn items_mut<'v>(object: &'v mut Value, field: &str) -> &'v mut [Value] {
    let list = object.get_mut(field).and_then(Value::as_array_mut);
    list.map_or(&mut [], Vec::as_mut_slice)
}

/// The strings of a list.
pub fn strings(list: &Value) -> impl Iterator<Item = &str> {
    items(list).iter().filter_map(Value::as_str)
}

/// Changes a field that is a list or absent. One that ends up empty is left absent.
pub fn edit_list(object: &mut Value, field: &str, edit: impl FnOnce(&mut Vec<Value>)) {
    let mut list = match object
        .as_object_mut()
        .and_then(|fields| fields.remove(field))
    {
        Some(Value::Array(list)) => list,
        _ => Vec::new(),
    };
    edit(&mut list);
    if !list.is_empty() {
        object[field] = list.into();
    }
}
