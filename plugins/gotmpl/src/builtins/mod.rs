//! The functions that every Go template has, apart from `and` and `or`.

mod compare;
mod escape;

use crate::Param::{Any, String};
use crate::{Error, Function, List, Result, Value, fmt};
use compare::{equal, less, less_or_equal};

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("not", &[Any], |_, a| Ok((!a[0].is_true()).into())),
    Function::new("len", &[Any], |_, a| Ok(Value::Int(len(&a[0])? as i64))),
    Function::variadic("index", &[Any], Any, |_, a| index(&a[0], &a[1..])),
    Function::variadic("slice", &[Any], Any, |_, a| slice(&a[0], &a[1..])),
    Function::variadic("call", &[Any], Any, |_, a| Err(a[0].is_not("a function"))),
    Function::variadic("eq", &[Any], Any, |_, a| equal_to_any(&a[0], &a[1..])),
    Function::new("ne", &[Any, Any], |_, a| Ok((!equal(&a[0], &a[1])?).into())),
    Function::new("lt", &[Any, Any], |_, a| Ok(less(&a[0], &a[1])?.into())),
    Function::new("ge", &[Any, Any], |_, a| Ok((!less(&a[0], &a[1])?).into())),
    Function::new("le", &[Any, Any], |_, a| {
        Ok(less_or_equal(&a[0], &a[1])?.into())
    }),
    Function::new("gt", &[Any, Any], |_, a| {
        Ok((!less_or_equal(&a[0], &a[1])?).into())
    }),
    Function::variadic("print", &[], Any, |_, a| Ok(fmt::sprint(a)?.into())),
    Function::variadic("println", &[], Any, |_, a| Ok(fmt::sprintln(a)?.into())),
    Function::variadic("printf", &[String], Any, |_, a| {
        Ok(fmt::sprintf(a[0].as_str()?, &a[1..])?.into())
    }),
    Function::variadic("html", &[], Any, |_, a| escape::joined(a, escape::html)),
    Function::variadic("js", &[], Any, |_, a| escape::joined(a, escape::js)),
    Function::variadic("urlquery", &[], Any, |_, a| {
        escape::joined(a, escape::query)
    }),
];

fn equal_to_any(value: &Value, others: &[Value]) -> Result<Value> {
    if others.is_empty() {
        return Err(Error::new("missing argument for comparison"));
    }
    for other in others {
        if equal(value, other)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn len(value: &Value) -> Result<usize> {
    match value {
        Value::String(bytes) | Value::Bytes(bytes) => Ok(bytes.len()),
        Value::List(list) => Ok(list.len()),
        Value::Map(map) => Ok(map.len()),
        _ => Err(cannot("len", value)),
    }
}

fn index(value: &Value, keys: &[Value]) -> Result<Value> {
    if value.is_nil() {
        return Err(Error::new("index of untyped nil"));
    }
    keys.iter()
        .try_fold(value.clone(), |value, key| match &value {
            Value::Map(map) => {
                let found = map.get(key.as_str()?);
                Ok(found.unwrap_or_else(|| map.type_of().element.zero()))
            }
            Value::List(list) => Ok(list[position(key, list.len())?].clone()),
            Value::String(bytes) | Value::Bytes(bytes) => {
                Ok(Value::Uint8(bytes[position(key, bytes.len())?]))
            }
            _ => Err(cannot("index", &value)),
        })
}

fn slice(value: &Value, bounds: &[Value]) -> Result<Value> {
    let len = len(value).map_err(|_| cannot("slice", value))?;
    let most = 2 + usize::from(!matches!(value, Value::String(_)));
    if bounds.len() > most {
        return Err(Error::new("too many slice indexes"));
    }
    let mut ends = [0, len, len];
    for (end, bound) in ends.iter_mut().zip(bounds) {
        *end = position(bound, len + 1)?;
    }
    if !ends.is_sorted() {
        return Err(Error::new("invalid slice index"));
    }
    let range = ends[0]..ends[1];
    match value {
        Value::String(bytes) => Ok(Value::String(bytes[range].into())),
        Value::Bytes(bytes) => Ok(Value::Bytes(bytes[range].into())),
        Value::List(list) => Ok(List::typed(list.type_of(), list[range].to_vec()).into()),
        _ => Err(cannot("slice", value)),
    }
}

/// An index below `limit`.
fn position(index: &Value, limit: usize) -> Result<usize> {
    let Some(index) = index.integer() else {
        let name = index.type_of().name;
        let message = format_args!("cannot index slice/array with type {name}");
        return Err(Error::new(message));
    };
    let position = usize::try_from(index).ok().filter(|&at| at < limit);
    position.ok_or_else(|| Error::new(format_args!("index out of range: {index}")))
}

fn cannot(function: &str, value: &Value) -> Error {
    match value {
        Value::Nil => Error::new(format_args!("{function} of nil pointer")),
        _ => Error::new(format_args!("{function} of type {}", value.type_of().name)),
    }
}
