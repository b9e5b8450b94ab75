//! Comparison. Integers of any size compare with each other, but never with floats.

use std::rc::Rc;

use crate::{Error, Kind, Result, Value};

pub(super) fn equal(a: &Value, b: &Value) -> Result<bool> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => return Ok(a == b),
        (Value::Bool(a), Value::Bool(b)) => return Ok(a == b),
        (Value::Float(a), Value::Float(b)) => return Ok(a == b),
        (Value::Nil, other) | (other, Value::Nil) => return Ok(is_nil(other)),
        _ => {}
    }
    if let (Some(a), Some(b)) = (a.integer(), b.integer()) {
        return Ok(a == b);
    }
    let kind = a.type_of().kind;
    match (a, b) {
        _ if kind != b.type_of().kind => Err(incompatible(a, b)),
        _ if is_nil(a) || is_nil(b) => Ok(is_nil(a) == is_nil(b)),
        (Value::Object(a), Value::Object(b)) if kind == Kind::Pointer => Ok(Rc::ptr_eq(a, b)),
        (Value::Object(_), _) => a.deep_equal(b),
        _ => Err(Error::new(format_args!(
            "non-comparable type {}",
            b.type_of().name
        ))),
    }
}

pub(super) fn less(a: &Value, b: &Value) -> Result<bool> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => Ok(a < b),
        (Value::Float(a), Value::Float(b)) => Ok(a < b),
        _ => match (a.integer(), b.integer()) {
            (Some(a), Some(b)) => Ok(a < b),
            _ if a.type_of() == b.type_of() || a.is_nil() || b.is_nil() => {
                Err(Error::new("invalid type for comparison"))
            }
            _ => Err(incompatible(a, b)),
        },
    }
}

pub(super) fn less_or_equal(a: &Value, b: &Value) -> Result<bool> {
    Ok(less(a, b)? || equal(a, b)?)
}

fn is_nil(value: &Value) -> bool {
    match value {
        Value::List(list) => list.is_nil(),
        Value::Map(map) => map.is_nil(),
        _ => value.is_nil(),
    }
}

fn incompatible(a: &Value, b: &Value) -> Error {
    let (a, b) = (a.type_of().name, b.type_of().name);
    Error::new(format_args!(
        "incompatible types for comparison: {a} and {b}"
    ))
}
