//! Dictionaries. `set`, `unset` and the merges change their first argument in place.

use kitbag_gotmpl::Param::{self, Any, String};
use kitbag_gotmpl::{
    Context, Depth, Element, Entries, Error, Function, List, Map, Result, Value, types,
};

use crate::cast;

const DICT: Param = Param::Map;

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Function] = &[
    Function::variadic("dict", &[], Any, dict),
    Function::new("get", &[DICT, String], get),
    Function::new("set", &[DICT, String, Any], set),
    Function::new("unset", &[DICT, String], unset),
    Function::new("hasKey", &[DICT, String], |_, a| Ok(a[0].as_map()?.contains_key(a[1].as_str()?).into())),
    Function::variadic("pluck", &[String], DICT, pluck),
    Function::variadic("keys", &[], DICT, keys),
    Function::new("values", &[DICT], values),
    Function::variadic("pick", &[DICT], String, pick),
    Function::variadic("omit", &[DICT], String, omit),
    Function::variadic("dig", &[], Any, dig),
    Function::variadic("merge", &[DICT], DICT, |_, a| merge_all(a, Winner::Target)),
    Function::variadic("mustMerge", &[DICT], DICT, |_, a| merge_all(a, Winner::Target)),
    Function::variadic("mergeOverwrite", &[DICT], DICT, |_, a| merge_all(a, Winner::Source)),
    Function::variadic("mustMergeOverwrite", &[DICT], DICT, |_, a| merge_all(a, Winner::Source)),
];

fn dict(_: &Context, args: &[Value]) -> Result<Value> {
    let mut entries = Entries::new();
    for pair in args.chunks(2) {
        let value = pair.get(1).cloned().unwrap_or_else(|| "".into());
        entries.insert(cast::string(&pair[0])?, value);
    }
    Ok(Map::from(entries).into())
}

fn get(_: &Context, args: &[Value]) -> Result<Value> {
    let found = args[0].as_map()?.get(args[1].as_str()?);
    Ok(found.unwrap_or_else(|| "".into()))
}

fn set(_: &Context, args: &[Value]) -> Result<Value> {
    let map = args[0].as_map()?;
    if map.is_nil() {
        return Err(Error::new("assignment to entry in nil map"));
    }
    map.insert(args[1].as_str()?.clone(), args[2].clone());
    Ok(args[0].clone())
}

fn unset(_: &Context, args: &[Value]) -> Result<Value> {
    args[0].as_map()?.remove(args[1].as_str()?);
    Ok(args[0].clone())
}

fn pluck(_: &Context, args: &[Value]) -> Result<Value> {
    let mut found = Vec::new();
    for map in &args[1..] {
        found.extend(map.as_map()?.get(args[0].as_str()?));
    }
    Ok(List::new(found).into())
}

fn keys(_: &Context, args: &[Value]) -> Result<Value> {
    let mut keys = Vec::new();
    for map in args {
        keys.extend(map.as_map()?.entries().keys().cloned());
    }
    Ok(List::strings(keys).into())
}

fn values(_: &Context, args: &[Value]) -> Result<Value> {
    let entries = args[0].as_map()?.entries();
    Ok(Value::List(entries.values().cloned().collect()))
}

fn pick(_: &Context, args: &[Value]) -> Result<Value> {
    let (map, picked) = (args[0].as_map()?, Map::new());
    for key in &args[1..] {
        if let Some(value) = map.get(key.as_str()?) {
            picked.insert(key.as_str()?.clone(), value);
        }
    }
    Ok(picked.into())
}

fn omit(_: &Context, args: &[Value]) -> Result<Value> {
    let mut entries = args[0].as_map()?.entries().clone();
    for key in &args[1..] {
        entries.remove(key.as_str()?);
    }
    Ok(Map::from(entries).into())
}

fn dig(_: &Context, args: &[Value]) -> Result<Value> {
    let [keys @ .., default, map] = args else {
        return Err(Error::new("dig needs at least three arguments"));
    };
    let keys: Vec<_> = keys.iter().map(Value::as_str).collect::<Result<_>>()?;
    if keys.is_empty() {
        return Err(Error::new("dig needs at least three arguments"));
    }
    let mut value = map.clone();
    for key in keys {
        // Sprig asserts the exact type here, so a named map such as `.Values` is refused.
        if *value.type_of() != types::MAP {
            let (got, wanted) = (value.type_of().name, types::MAP.name);
            return Err(Error::new(format_args!(
                "interface conversion: interface {{}} is {got}, not {wanted}"
            )));
        }
        match value.as_map()?.get(key) {
            Some(inner) => value = inner,
            None => return Ok(default.clone()),
        }
    }
    Ok(value)
}

/// Whose value stays where both maps have one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Winner {
    /// Unless it is empty, as `false`, 0 and "" are.
    Target,
    /// Even if it is empty or nil.
    Source,
}

fn merge_all(args: &[Value], winner: Winner) -> Result<Value> {
    let mut target = args[0].as_map()?.clone();
    for source in &args[1..] {
        let source = source.as_map()?;
        if target.is_nil() && !source.is_nil() {
            target = Map::new();
        }
        merge(&target, source, winner, Depth::default())?;
    }
    Ok(target.into())
}

/// As in mergo, a nested map that the target lacks is shared with the source, not copied, so a
/// later merge into the target changes that source too.
fn merge(target: &Map, source: &Map, winner: Winner, depth: Depth) -> Result<()> {
    if target.is_nil() || target.is_same(source) {
        return Ok(());
    }
    for (key, new) in source.snapshot() {
        let old = target.get(&key).unwrap_or_default();
        let replaces = match (&old, &new) {
            (Value::Map(old), Value::Map(new)) => {
                merge(old, new, winner, depth.deeper()?)?;
                old.is_empty()
            }
            _ => winner == Winner::Source || !old.is_true() && !new.is_nil(),
        };
        if replaces {
            check_elements(target, source)?;
            target.insert(key, new);
        }
    }
    Ok(())
}

fn check_elements(target: &Map, source: &Map) -> Result<()> {
    let (target, source) = (target.type_of(), source.type_of());
    if target.element == Element::Any || target.element == source.element {
        return Ok(());
    }
    let (target, source) = (target.name, source.name);
    Err(Error::new(format_args!(
        "cannot merge a {source} into a {target}"
    )))
}
