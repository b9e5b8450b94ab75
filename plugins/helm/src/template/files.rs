//! `.Files`: a chart's files other than its templates, metadata and values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kitbag_gotmpl::{Element, Entries, Function, Kind, List, Map, Param, Result, Str, Type, Value};
use kitbag_sdk::{Failure, Host};

use crate::chart::File;
use crate::encode;
use crate::glob::{Glob, Syntax};

static FILES: Type = Type::new("engine.files", Kind::Map)
    .of(Element::Bytes)
    .with_methods(&[
        Function::new("Get", &[Param::String], |_, args| {
            get(args).map(Value::String)
        }),
        Function::new("GetBytes", &[Param::String], |_, args| {
            get(args).map(Value::Bytes)
        }),
        Function::new("Lines", &[Param::String], |_, args| lines(&get(args)?)),
        Function::new("Glob", &[Param::String], |_, args| {
            Ok(glob(args[0].as_map()?, &args[1].as_text()?).into())
        }),
        Function::new("AsConfig", &[], |_, args| {
            by_base_name(args[0].as_map()?, Str::clone)
        }),
        Function::new("AsSecrets", &[], |_, args| {
            by_base_name(args[0].as_map()?, |data| {
                BASE64_STANDARD.encode(data).into()
            })
        }),
    ]);

pub fn load(files: &[File], host: &dyn Host) -> Result<Map, Failure> {
    let mut entries = Entries::new();
    for file in files {
        entries.insert(file.name().into(), Value::Bytes((*file.read(host)?).into()));
    }
    Ok(Map::typed(&FILES, entries))
}

/// A file that does not exist is empty.
fn get(args: &[Value]) -> Result<Str> {
    match args[0].as_map()?.get(args[1].as_str()?) {
        Some(Value::Bytes(data)) => Ok(data),
        _ => Ok(Str::default()),
    }
}

fn lines(data: &[u8]) -> Result<Value> {
    let lines = data.split_inclusive(|&byte| byte == b'\n');
    Ok(List::strings(lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line))).into())
}

/// A malformed pattern matches every file.
fn glob(files: &Map, pattern: &str) -> Map {
    let glob = Glob::parse(pattern, Syntax::Extended);
    let mut entries = Entries::new();
    for (name, data) in files.entries().iter() {
        if glob.as_ref().is_none_or(|glob| glob.matches(&name.text())) {
            entries.insert(name.clone(), data.clone());
        }
    }
    Map::typed(&FILES, entries)
}

/// The YAML of a ConfigMap's or Secret's `data`.
fn by_base_name(files: &Map, represent: impl Fn(&Str) -> Str) -> Result<Value> {
    let data = Map::new();
    for (name, contents) in files.entries().iter() {
        if let (Some(name), Value::Bytes(contents)) = (name.rsplit(|&b| b == b'/').next(), contents)
        {
            data.insert(name, represent(contents));
        }
    }
    super::functions::or_empty(
        encode::yaml::through_json(&data.into()).map(super::functions::chomp),
    )
}
