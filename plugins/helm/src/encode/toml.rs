//! `toToml` and `fromToml`, after BurntSushi/toml.

use std::borrow::Cow;

use kitbag_gotmpl::{Depth, Error, Kind, List, Map, Str, Type, Value, fmt};
use toml::de::{DeTable, DeValue};

/// The type of an array of tables.
static TABLES: Type = Type::new("[]map[string]interface {}", Kind::Slice);

/// Why a value has no TOML form. `toToml` returns the message as its result, unless it is `Fatal`.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("toml: cannot encode array with nil element")]
    NilElement,
    #[error("toml: top-level values must be Go maps or structs")]
    TopLevel,
    /// The template fails, as it does in Helm.
    #[error(transparent)]
    Fatal(#[from] Error),
}

/// Writes a document.
pub fn encode(value: &Value) -> Result<String, Refusal> {
    if value.is_nil() {
        return Err(Error::new("cannot encode nil as TOML").into());
    }
    let mut out = String::new();
    match role(value)? {
        Role::Table(map) => table(&mut out, &[], &map, Depth::default())?,
        Role::Tables(_) => return Err(Refusal::TopLevel),
        Role::Inline => inline(&mut out, value, Depth::default())?,
    }
    Ok(out)
}

enum Role {
    Inline,
    Table(Map),
    Tables(Vec<Map>),
}

fn is_absent(value: &Value) -> bool {
    match value {
        Value::Map(map) => map.is_nil(),
        Value::List(list) => list.is_nil(),
        _ => value.is_nil(),
    }
}

fn as_table(value: &Value) -> Option<Map> {
    match value {
        Value::Map(map) => Some(map.clone()),
        Value::Object(object) if object.json().is_none() && object.integer().is_none() => {
            Some(Map::from_iter(object.fields()))
        }
        _ => None,
    }
}

fn role(value: &Value) -> Result<Role, Refusal> {
    Ok(match value {
        Value::List(list) if list.iter().any(is_absent) => return Err(Refusal::NilElement),
        Value::List(list) if !list.is_empty() => {
            let tables: Option<_> = list.iter().map(as_table).collect();
            tables.map_or(Role::Inline, Role::Tables)
        }
        _ => as_table(value).map_or(Role::Inline, Role::Table),
    })
}

/// The entries, with tables after the others.
fn entries(map: &Map) -> Result<Vec<(String, Value, Role)>, Refusal> {
    let mut entries = Vec::new();
    for (name, value) in map.snapshot() {
        let role = role(&value)?;
        entries.push((key(&name), value, role));
    }
    entries.sort_by_key(|(_, _, role)| !matches!(role, Role::Inline));
    Ok(entries)
}

fn table(out: &mut String, path: &[&str], map: &Map, depth: Depth) -> Result<(), Refusal> {
    let (margin, depth) = ("  ".repeat(path.len()), depth.deeper()?);
    let blank_line = |out: &mut String| out.extend((!out.is_empty()).then_some('\n'));
    for (key, value, role) in entries(map)? {
        let inner = [path, &[&key]].concat();
        match role {
            _ if is_absent(&value) => {}
            Role::Inline => {
                out.extend([&margin, &key, " = "]);
                inline(out, &value, depth)?;
                out.push('\n');
            }
            Role::Table(map) => {
                if path.is_empty() {
                    blank_line(out);
                }
                out.extend([&margin, "[", &inner.join("."), "]\n"]);
                table(out, &inner, &map, depth)?;
            }
            Role::Tables(maps) => {
                for map in maps {
                    blank_line(out);
                    out.extend([&margin, "[[", &inner.join("."), "]]\n"]);
                    table(out, &inner, &map, depth)?;
                }
            }
        }
    }
    Ok(())
}

fn inline(out: &mut String, value: &Value, depth: Depth) -> Result<(), Refusal> {
    let separate = |out: &mut String, index, count| out.extend((index + 1 < count).then_some(", "));
    if let Some(map) = as_table(value) {
        out.push('{');
        let entries = entries(&map)?;
        for (index, (key, value, _)) in entries.iter().enumerate() {
            // A nil that comes last leaves a trailing comma.
            if !is_absent(value) {
                out.extend([key, " = "]);
                inline(out, value, depth.deeper()?)?;
                separate(out, index, entries.len());
            }
        }
        out.push('}');
    } else if let Some(items) = value.items() {
        out.push('[');
        for (index, item) in items.iter().enumerate() {
            inline(out, item, depth.deeper()?)?;
            separate(out, index, items.len());
        }
        out.push(']');
    } else {
        out.push_str(&scalar(value)?);
    }
    Ok(())
}

fn scalar(value: &Value) -> Result<String, Refusal> {
    if let Some(number) = value.integer() {
        return Ok(number.to_string());
    }
    Ok(match value {
        Value::Bool(value) => value.to_string(),
        Value::String(text) => quote(&text.text()),
        Value::Float(number) if !number.is_finite() => number.to_string().to_lowercase(),
        Value::Float(number) => {
            let text = fmt::float(*number, b'g', None);
            if text.contains(['.', 'e']) {
                text
            } else {
                text + ".0"
            }
        }
        Value::Object(object) => match object.json().unwrap_or_default() {
            Value::String(time) if object.type_of().name == "time.Time" => time.to_string(),
            stand_in => scalar(&stand_in)?,
        },
        _ => return Err(Refusal::NilElement),
    })
}

fn key(name: &Str) -> String {
    let bare = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    if !name.is_empty() && name.iter().all(bare) {
        name.to_string()
    } else {
        quote(&name.text())
    }
}

fn quote(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\x08' => out.push_str("\\b"),
            '\t' => out.push_str("\\t"),
            '\n' => out.push_str("\\n"),
            '\x0C' => out.push_str("\\f"),
            '\r' => out.push_str("\\r"),
            _ if c.is_ascii_control() => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out + "\""
}

/// Reads a document. The error is a message for the template.
pub fn decode(text: &str) -> Result<Value, String> {
    let table = DeTable::parse(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let line = 1 + before.unwrap_or_default().matches('\n').count();
        format!("toml: line {line}: {}", error.message())
    })?;
    decoded(&DeValue::Table(table.into_inner()), 0)
}

/// `at` is where the value starts in the text.
fn decoded(value: &DeValue<'_>, at: usize) -> Result<Value, String> {
    let out_of_range = || "toml: a number is out of range".to_owned();
    let inner = |value: &toml::Spanned<DeValue<'_>>| decoded(value.get_ref(), value.span().start);
    Ok(match value {
        DeValue::String(text) => (**text).into(),
        DeValue::Boolean(value) => (*value).into(),
        DeValue::Integer(number) => {
            let number = i64::from_str_radix(number.as_str(), number.radix());
            Value::Int64(number.map_err(|_| out_of_range())?)
        }
        DeValue::Float(number) => {
            Value::Float(number.as_str().parse().map_err(|_| out_of_range())?)
        }
        // As Go's JSON has it: missing parts are zero, and the zone is UTC.
        DeValue::Datetime(time) => {
            let (date, clock) = (or(time.date, "0000-01-01"), or(time.time, "00:00:00"));
            format!("{date}T{clock}{}", or(time.offset, "Z")).into()
        }
        DeValue::Array(items) => {
            // An array that `[[name]]` made has no bracket before its first item.
            let tables = items.first().is_some_and(|first| first.span().start == at);
            let items = items.iter().map(inner).collect::<Result<_, _>>()?;
            (if tables {
                List::typed(&TABLES, items)
            } else {
                List::new(items)
            })
            .into()
        }
        DeValue::Table(table) => {
            let pairs = table
                .iter()
                .map(|(key, value)| Ok((&**key.get_ref(), inner(value)?)));
            pairs.collect::<Result<Map, String>>()?.into()
        }
    })
}

fn or(part: Option<impl ToString>, default: &str) -> Cow<'_, str> {
    part.map_or(default.into(), |part| part.to_string().into())
}
