//! The functions that Helm adds to Sprig's, or changes.
//!
//! Helm's converters do not fail. `toYaml` and `toJson` give an empty string instead, and the
//! `from...` functions put the message where the data would be.

use std::cell::RefCell;

use kitbag_gotmpl::{
    Context, Error, Function, Functions, List, Map, Param, Result, Str, Template, Value, types,
};
use kitbag_sdk::{serde_json, yaml};
use kitbag_sprig::json;
use memchr::memmem;
use rustc_hash::FxHashMap;

use crate::{encode, values};

const TEXT: &[Param] = &[Param::String];
const ANY: &[Param] = &[Param::Any];
const TEXT_AND_ANY: &[Param] = &[Param::String, Param::Any];

static HELM: &[Function] = &[
    Function::new("include", TEXT_AND_ANY, include),
    Function::new("tpl", TEXT_AND_ANY, tpl),
    Function::new("required", TEXT_AND_ANY, required),
    Function::new("fail", TEXT, |_, args| {
        Err(Error::raised(args[0].as_str()?))
    }),
    Function::new("lookup", &[Param::String; 4], lookup),
    Function::new("getHostByName", TEXT, |_, _| Ok("".into())),
    Function::new("toYaml", ANY, |_, args| or_empty(to_yaml(&args[0]))),
    Function::new("mustToYaml", ANY, |_, args| to_yaml(&args[0])),
    Function::new("toYamlPretty", ANY, |_, args| {
        or_empty(encode::yaml::pretty(&args[0]).map(chomp))
    }),
    Function::new("toJson", ANY, |_, args| or_empty(to_json(&args[0]))),
    Function::new("mustToJson", ANY, |_, args| to_json(&args[0])),
    Function::new("toToml", ANY, |_, args| {
        match encode::toml::encode(&args[0]) {
            Err(encode::toml::Refusal::Fatal(error)) => Err(error),
            text => Ok(text.unwrap_or_else(|refusal| refusal.to_string()).into()),
        }
    }),
    Function::new("mustToToml", ANY, |_, args| {
        Ok(encode::toml::encode(&args[0]).map_err(Error::new)?.into())
    }),
    Function::new("fromYaml", TEXT, |_, args| {
        Ok(Shape::Map.or_message(from_yaml(args[0].as_str()?, Shape::Map)))
    }),
    Function::new("fromYamlArray", TEXT, |_, args| {
        Ok(Shape::List.or_message(from_yaml(args[0].as_str()?, Shape::List)))
    }),
    Function::new("fromJson", TEXT, |_, args| {
        Ok(Shape::Map.or_message(from_json(args[0].as_str()?, Shape::Map)))
    }),
    Function::new("fromJsonArray", TEXT, |_, args| {
        Ok(Shape::List.or_message(from_json(args[0].as_str()?, Shape::List)))
    }),
    Function::new("fromToml", TEXT, |_, args| {
        Ok(Shape::Map.or_message(encode::toml::decode(&args[0].as_text()?)))
    }),
];

/// What the functions keep for the length of a render.
pub struct State {
    functions: Functions,
    /// Subcharts share library files, and `tpl` meets the same text many times.
    parsed: RefCell<FxHashMap<Str, Template>>,
    /// Buffers that have already grown.
    spare: RefCell<Vec<Vec<u8>>>,
}

impl State {
    pub fn new() -> Self {
        Self {
            functions: Functions::new().with(kitbag_sprig::functions()).with(HELM),
            parsed: RefCell::default(),
            spare: RefCell::default(),
        }
    }

    pub fn parse(&self, name: &str, source: &Str) -> Result<Template> {
        let mut parsed = self.parsed.borrow_mut();
        Ok(match parsed.entry(source.clone()) {
            std::collections::hash_map::Entry::Occupied(known) => known.get().clone(),
            std::collections::hash_map::Entry::Vacant(slot) => {
                let template = Template::parse(name, source.clone(), &self.functions)?;
                slot.insert(template).clone()
            }
        })
    }

    /// The string that `write` makes.
    fn capture(&self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Value> {
        let mut buffer = self.spare.borrow_mut().pop().unwrap_or_default();
        write(&mut buffer)?;
        let text = Value::from(&buffer[..]);
        buffer.clear();
        self.spare.borrow_mut().push(buffer);
        Ok(text)
    }
}

/// Helm removes what Go prints for a missing value, wherever those words came from.
pub fn strip_no_value(output: &mut Vec<u8>) {
    const MARK: &[u8] = b"<no value>";
    if memchr::memchr(b'<', output).is_none() {
        return;
    }
    let mut kept = Vec::new();
    let mut from = 0;
    for at in memmem::find_iter(output, MARK) {
        kept.extend_from_slice(&output[from..at]);
        from = at + MARK.len();
    }
    output.splice(..from, kept);
}

fn include(context: &Context<'_>, args: &[Value]) -> Result<Value> {
    let name = args[0].as_str()?;
    (context.state::<State>()?).capture(|out| context.execute(name, &args[1], out))
}

fn tpl(context: &Context<'_>, args: &[Value]) -> Result<Value> {
    const NAME: &str = "tpl";
    let text = args[0].as_str()?;
    if memchr::memchr2(b'{', b'<', text).is_none() {
        return Ok(args[0].clone());
    }
    let state = context.state::<State>()?;
    let template = state.parse(NAME, text)?;
    state.capture(|out| {
        context.execute_inline(NAME, &template, &args[1], out)?;
        strip_no_value(out);
        Ok(())
    })
}

fn required(_: &Context<'_>, args: &[Value]) -> Result<Value> {
    let value = &args[1];
    if value.is_nil() || matches!(value, Value::String(text) if text.is_empty()) {
        return Err(Error::raised(args[0].as_str()?));
    }
    Ok(value.clone())
}

/// Gives an empty map for what does not exist, and for everything in a local render.
fn lookup(context: &Context<'_>, args: &[Value]) -> Result<Value> {
    let host = context.host();
    if !host.connected() {
        return Ok(Map::new().into());
    }
    let (api_version, kind) = (args[0].as_text()?, args[1].as_text()?);
    let (namespace, name) = (args[2].as_text()?, args[3].as_text()?);
    let [namespace, name] = [&*namespace, &*name].map(|s| Some(s).filter(|s| !s.is_empty()));
    let found = host.lookup(&api_version, &kind, namespace, name);
    Ok(match found.map_err(Error::new)? {
        Some(json) => values::from_cluster(&serde_json::from_str(&json).map_err(Error::new)?),
        None => Map::new().into(),
    })
}

fn to_yaml(value: &Value) -> Result<Value> {
    encode::yaml::through_json(value).map(chomp)
}

fn to_json(value: &Value) -> Result<Value> {
    json::encode(value).map(Value::from)
}

pub fn chomp(text: String) -> Value {
    text.strip_suffix('\n').unwrap_or(&text).into()
}

pub fn or_empty(encoded: Result<Value>) -> Result<Value> {
    Ok(encoded.unwrap_or_else(|_| "".into()))
}

/// What a `from...` function must return.
#[derive(Clone, Copy)]
enum Shape {
    Map,
    List,
}

impl Shape {
    /// Charts test for these messages, so they are Go's.
    fn check(self, value: Value) -> Result<Value, String> {
        let found = match (self, &value) {
            (Self::Map, Value::Map(_)) | (Self::List, Value::List(_)) => return Ok(value),
            (_, Value::Map(_)) => "object",
            (_, Value::List(_)) => "array",
            (_, Value::String(_)) => "string",
            (_, Value::Bool(_)) => "bool",
            _ => "number",
        };
        let wanted = match self {
            Self::Map => types::MAP.name,
            Self::List => types::LIST.name,
        };
        Err(format!(
            "json: cannot unmarshal {found} into Go value of type {wanted}"
        ))
    }

    fn or_message(self, decoded: Result<Value, String>) -> Value {
        decoded.unwrap_or_else(|message| match self {
            Self::Map => Map::from_iter([("Error", message)]).into(),
            Self::List => List::from_iter([message]).into(),
        })
    }
}

fn from_yaml(text: &[u8], shape: Shape) -> Result<Value, String> {
    const PREFIX: &str = "error converting YAML to JSON: yaml:";
    let text = str::from_utf8(text).map_err(|_| format!("{PREFIX} invalid UTF-8"))?;
    let document = yaml::parse(text).map_err(|error| format!("{PREFIX} {error}"))?;
    match (values::from_yaml(document.root()), shape) {
        (Value::Nil, Shape::Map) => Ok(Map::new().into()),
        (Value::Nil, Shape::List) => Ok(List::new(Vec::new()).into()),
        (value, _) => (shape.check(value))
            .map_err(|error| format!("error unmarshaling JSON: while decoding JSON: {error}")),
    }
}

fn from_json(text: &[u8], shape: Shape) -> Result<Value, String> {
    let value = json::decode(text).map_err(|error| error.message().to_owned())?;
    match (value, shape) {
        (Value::Nil, Shape::Map) => Ok(Map::nil(&types::MAP).into()),
        (Value::Nil, Shape::List) => Ok(List::nil(&types::LIST).into()),
        (value, _) => shape.check(value),
    }
}
