//! Collects the values of a render, and remembers which integers came from `--set`.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Map, Value};

use crate::error::Error;
use crate::merge::merge;
use crate::set_syntax::{KeyError, Scanner, Step, entry, typed};

/// The flags that assign values. They differ in how they read the text after `=`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flag {
    Json,
    Typed,
    String,
    File,
    Literal,
}

pub struct Config {
    values: Value,
    /// The keys that `--set` has written.
    typed: BTreeSet<Vec<Step>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            values: Value::Object(Map::new()),
            typed: BTreeSet::new(),
        }
    }
}

impl Config {
    /// The values, and JSON pointers to the integers that `--set` typed.
    pub fn into_parts(self) -> (Value, Vec<String>) {
        let mut pointers = Vec::new();
        each_integer(&self.values, &mut Vec::new(), &mut |key| {
            pointers.extend(self.is_typed(key).then(|| pointer(key)));
        });
        (self.values, pointers)
    }

    /// The reverse of [`Self::into_parts`]. A pointer to anything but an integer has no effect.
    pub fn from_parts(values: Value, integers: &[String]) -> Self {
        let (integers, mut typed) = (BTreeSet::from_iter(integers), BTreeSet::new());
        each_integer(&values, &mut Vec::new(), &mut |key| {
            typed.extend(integers.contains(&pointer(key)).then(|| key.to_vec()));
        });
        Self { values, typed }
    }

    /// A number is typed by its own key, or as an item of a `{list}`.
    fn is_typed(&self, key: &[Step]) -> bool {
        let parent = &key[..key.len().saturating_sub(1)];
        self.typed.contains(key) || self.typed.contains(parent)
    }

    pub fn merge(&mut self, values: Value) {
        merge(&mut self.values, values);
    }

    /// Carries out the assignments in the text of one flag.
    pub fn assign(&mut self, flag: Flag, text: &str) -> Result<(), Error> {
        if flag == Flag::Json && text.trim_start().starts_with('{') {
            self.merge(serde_json::from_str(text).map_err(Error::Json)?);
            return Ok(());
        }
        let mut scanner = Scanner {
            rest: text,
            literal: flag == Flag::Literal,
        };
        while !scanner.rest.is_empty() {
            let start = scanner.rest;
            self.assign_next(flag, &mut scanner).map_err(|fault| {
                let key = start.split(['=', ',']).next().unwrap_or(start).to_owned();
                Error::Key { key, fault }
            })?;
        }
        Ok(())
    }

    fn assign_next(&mut self, flag: Flag, scanner: &mut Scanner<'_>) -> Result<(), KeyError> {
        let key = scanner.key()?;
        *entry(&mut self.values, &key)? = match flag {
            Flag::Json => scanner.json()?,
            Flag::Typed => scanner.value(|text| Ok(typed(text)))?,
            Flag::String => scanner.value(|text| Ok(text.into()))?,
            Flag::File => scanner.value(read_file)?,
            Flag::Literal => std::mem::take(&mut scanner.rest).into(),
        };
        if flag == Flag::Typed {
            self.typed.insert(key);
        }
        Ok(())
    }

    /// Writes compact JSON, with one space before each integer that `--set` typed.
    ///
    /// To Helm those are integers, while every number in a file is a float, and templates can tell.
    /// The space lets a plugin tell too, and changes nothing for one that does not care.
    pub fn to_json(&self) -> String {
        let mut json = String::new();
        self.write(&self.values, &mut Vec::new(), &mut json);
        json
    }

    fn write(&self, value: &Value, key: &mut Vec<Step>, json: &mut String) {
        let brackets = match value {
            _ if self.typed.is_empty() => return json.push_str(&value.to_string()),
            Value::Object(_) => ['{', '}'],
            Value::Array(_) => ['[', ']'],
            _ if value.is_i64() && self.is_typed(key) => {
                return json.push_str(&format!(" {value}"));
            }
            _ => return json.push_str(&value.to_string()),
        };
        json.push(brackets[0]);
        for (position, (step, child)) in children(value).enumerate() {
            if position > 0 {
                json.push(',');
            }
            if let Step::Field(name) = &step {
                json.push_str(&format!("{}:", Value::from(name.as_str())));
            }
            key.push(step);
            self.write(child, key, json);
            key.pop();
        }
        json.push(brackets[1]);
    }
}

fn children(value: &Value) -> impl Iterator<Item = (Step, &Value)> {
    let fields = value.as_object().into_iter().flatten();
    let items = value.as_array().into_iter().flatten();
    let fields = fields.map(|(name, child)| (Step::Field(name.clone()), child));
    fields.chain((0..).map(Step::Index).zip(items))
}

fn each_integer(value: &Value, key: &mut Vec<Step>, visit: &mut impl FnMut(&[Step])) {
    if value.is_i64() {
        visit(key);
    }
    for (step, child) in children(value) {
        key.push(step);
        each_integer(child, key, visit);
        key.pop();
    }
}

fn pointer(key: &[Step]) -> String {
    let segment = |step: &Step| match step {
        Step::Field(name) => format!("/{}", name.replace('~', "~0").replace('/', "~1")),
        Step::Index(index) => format!("/{index}"),
    };
    key.iter().map(segment).collect()
}

fn read_file(path: String) -> Result<Value, KeyError> {
    let content = match path.as_str() {
        "-" => std::io::read_to_string(std::io::stdin()),
        _ => fs::read_to_string(&path),
    };
    content
        .map(Value::from)
        .map_err(|error| KeyError::File(path, error))
}
