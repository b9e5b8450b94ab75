//! Lists. A function takes a slice of any type and, apart from `slice`, gives a `[]interface{}`.

use std::borrow::Cow;

use kitbag_gotmpl::Param::{Any, Int};
use kitbag_gotmpl::{Context, Error, Function, Kind, List, Result, Type, Value, types};
use rustc_hash::FxHashMap;

use crate::cast;

static CHUNKS: Type = Type::new("[][]interface {}", Kind::Slice);

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::variadic("list", &[], Any, list),
    Function::variadic("tuple", &[], Any, list),
    Function::variadic("concat", &[], Any, concat),
    Function::new("append", &[Any, Any], append),
    Function::new("mustAppend", &[Any, Any], append),
    Function::new("push", &[Any, Any], append),
    Function::new("mustPush", &[Any, Any], append),
    Function::new("prepend", &[Any, Any], prepend),
    Function::new("mustPrepend", &[Any, Any], prepend),
    Function::new("first", &[Any], first),
    Function::new("mustFirst", &[Any], first),
    Function::new("last", &[Any], last),
    Function::new("mustLast", &[Any], last),
    Function::new("rest", &[Any], rest),
    Function::new("mustRest", &[Any], rest),
    Function::new("initial", &[Any], initial),
    Function::new("mustInitial", &[Any], initial),
    Function::new("reverse", &[Any], reverse),
    Function::new("mustReverse", &[Any], reverse),
    Function::new("compact", &[Any], compact),
    Function::new("mustCompact", &[Any], compact),
    Function::new("uniq", &[Any], uniq),
    Function::new("mustUniq", &[Any], uniq),
    Function::variadic("without", &[Any], Any, without),
    Function::variadic("mustWithout", &[Any], Any, without),
    Function::new("has", &[Any, Any], has),
    Function::new("mustHas", &[Any, Any], has),
    Function::variadic("slice", &[Any], Any, slice),
    Function::variadic("mustSlice", &[Any], Any, slice),
    Function::new("chunk", &[Int, Any], chunk),
    Function::new("mustChunk", &[Int, Any], chunk),
    Function::new("sortAlpha", &[Any], sort_alpha),
    Function::new("toStrings", &[Any], to_strings),
];

fn items(value: &Value) -> Result<Cow<'_, [Value]>> {
    value.items().ok_or_else(|| {
        let name = value.type_of().name;
        Error::new(format_args!("expected a list; got {name}"))
    })
}

fn collect<'a>(items: impl IntoIterator<Item = &'a Value>) -> Value {
    Value::List(items.into_iter().cloned().collect())
}

fn nil_list() -> Value {
    List::nil(&types::LIST).into()
}

fn contains(items: &[Value], wanted: &Value) -> Result<bool> {
    for item in items {
        if item.deep_equal(wanted)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn list(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(collect(args))
}

fn concat(_: &Context, args: &[Value]) -> Result<Value> {
    let mut all = Vec::new();
    for list in args {
        all.extend_from_slice(&items(list)?);
    }
    Ok(if all.is_empty() {
        nil_list()
    } else {
        List::new(all).into()
    })
}

fn append(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(collect(items(&args[0])?.iter().chain(&args[1..])))
}

fn prepend(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(collect(args[1..].iter().chain(&*items(&args[0])?)))
}

fn first(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(items(&args[0])?.first().cloned().unwrap_or_default())
}

fn last(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(items(&args[0])?.last().cloned().unwrap_or_default())
}

fn rest(_: &Context, args: &[Value]) -> Result<Value> {
    let items = items(&args[0])?;
    Ok(items
        .split_first()
        .map_or_else(nil_list, |(_, rest)| collect(rest)))
}

fn initial(_: &Context, args: &[Value]) -> Result<Value> {
    let items = items(&args[0])?;
    Ok(items
        .split_last()
        .map_or_else(nil_list, |(_, rest)| collect(rest)))
}

fn reverse(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(collect(items(&args[0])?.iter().rev()))
}

fn compact(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(collect(
        items(&args[0])?.iter().filter(|item| item.is_true()),
    ))
}

/// Only items that print alike are compared, which keeps a long list from taking quadratic time.
fn uniq(_: &Context, args: &[Value]) -> Result<Value> {
    let mut seen = FxHashMap::<_, Vec<Value>>::default();
    let mut kept = Vec::new();
    for item in items(&args[0])?.iter() {
        let alike = seen.entry(cast::string(item)?).or_default();
        if !contains(alike, item)? {
            alike.push(item.clone());
            kept.push(item.clone());
        }
    }
    Ok(List::new(kept).into())
}

fn without(_: &Context, args: &[Value]) -> Result<Value> {
    let mut kept = Vec::new();
    for item in items(&args[0])?.iter() {
        if !contains(&args[1..], item)? {
            kept.push(item.clone());
        }
    }
    Ok(List::new(kept).into())
}

fn has(_: &Context, args: &[Value]) -> Result<Value> {
    Ok((!args[1].is_nil() && contains(&items(&args[1])?, &args[0])?).into())
}

fn slice(_: &Context, args: &[Value]) -> Result<Value> {
    let items = items(&args[0])?;
    if items.is_empty() {
        return Ok(Value::Nil);
    }
    let start = args.get(1).map_or(0, cast::int);
    let end = args.get(2).map_or(items.len() as i64, cast::int);
    if ![0, start, end, items.len() as i64].is_sorted() {
        return Err(Error::new("slice index out of bounds"));
    }
    let range = start as usize..end as usize;
    Ok(match &args[0] {
        Value::Bytes(bytes) => Value::Bytes(bytes[range].into()),
        list => List::typed(list.type_of(), items[range].to_vec()).into(),
    })
}

fn chunk(_: &Context, args: &[Value]) -> Result<Value> {
    let size = args[0].as_int()?;
    if size < 1 {
        return Err(Error::new("the size of a chunk must be positive"));
    }
    let items = items(&args[1])?;
    let chunks = items.chunks(size.try_into().unwrap_or(usize::MAX));
    Ok(List::typed(&CHUNKS, chunks.map(collect).collect()).into())
}

fn sort_alpha(_: &Context, args: &[Value]) -> Result<Value> {
    let mut strings = match &args[0] {
        Value::List(list) if list.is_nil() && *list.type_of() == types::STRINGS => {
            return Ok(args[0].clone());
        }
        Value::Nil => vec![cast::string(&args[0])?],
        other => cast::strings(other)?,
    };
    strings.sort_unstable();
    Ok(List::strings(strings).into())
}

fn to_strings(_: &Context, args: &[Value]) -> Result<Value> {
    if *args[0].type_of() == types::STRINGS {
        return Ok(args[0].clone());
    }
    Ok(List::strings(cast::strings(&args[0])?).into())
}
