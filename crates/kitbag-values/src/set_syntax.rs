//! Reads Helm's assignments: `a.b[0].c=value,d={x,y}`, where a backslash escapes any character.

use serde_json::{Map, Value};

/// Helm's bounds on a key.
const MAX_DEPTH: usize = 30;
const MAX_INDEX: usize = 65_536;

/// One step of a key, from a value to a value inside it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Field(String),
    Index(usize),
}

/// What is wrong with one assignment, as the end of a sentence about its key.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("has no value; a comma inside a value is written \\,")]
    NoValue,
    #[error("has an empty part")]
    EmptyPart,
    #[error("is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("needs an index from 0 to {MAX_INDEX} between [ and ], and then . or [ or =")]
    Index,
    #[error("has a list that does not end with }}")]
    OpenList,
    #[error("has a value that is not valid JSON: {0}")]
    Json(serde_json::Error),
    #[error("leads through a value that is already set, and is not a {0}")]
    Clash(&'static str),
    #[error("names the file {0:?}: {1}")]
    File(String, std::io::Error),
}

/// Reads the assignments in a flag's text from left to right.
pub struct Scanner<'t> {
    pub rest: &'t str,
    /// `--set-literal` has neither escapes nor commas between assignments.
    pub literal: bool,
}

impl Scanner<'_> {
    /// Reads a key and its `=`.
    pub fn key(&mut self) -> Result<Vec<Step>, KeyError> {
        let stops: &[char] = if self.literal {
            &['=', '[', '.']
        } else {
            &['=', '[', '.', ',']
        };
        let mut steps = Vec::new();
        for _ in 0..=MAX_DEPTH {
            let (name, mut stop) = self.until(stops);
            if name.is_empty() {
                return Err(KeyError::EmptyPart);
            }
            steps.push(Step::Field(name));
            while stop == Some('[') {
                steps.push(self.index()?);
                if steps.len() > 4 * MAX_DEPTH {
                    return Err(KeyError::TooDeep);
                }
                let (between, next) = self.until(&['=', '[', '.']);
                if !between.is_empty() {
                    return Err(KeyError::Index);
                }
                stop = next;
            }
            match stop {
                Some('=') => return Ok(steps),
                Some('.') => {}
                _ => return Err(KeyError::NoValue),
            }
        }
        Err(KeyError::TooDeep)
    }

    /// Reads one text or a `{list,of,texts}`, and the comma after it.
    pub fn value(
        &mut self,
        read: impl Fn(String) -> Result<Value, KeyError>,
    ) -> Result<Value, KeyError> {
        if self.rest.is_empty() {
            return Ok(Value::from(""));
        }
        if !self.skip('{') {
            return read(self.until(&[',']).0);
        }
        let mut items = Vec::new();
        loop {
            let (item, stop) = self.until(&[',', '}']);
            let stop = stop.ok_or(KeyError::OpenList)?;
            items.push(read(item)?);
            if stop == '}' {
                self.skip(',');
                return Ok(Value::Array(items));
            }
        }
    }

    /// Reads one JSON value and the comma after it. No value at all is `null`.
    pub fn json(&mut self) -> Result<Value, KeyError> {
        self.rest = self.rest.trim_start();
        if self.skip(',') {
            return Ok(Value::Null);
        }
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
        let value = values.next().transpose().map_err(KeyError::Json)?;
        self.rest = self.rest[values.byte_offset()..].trim_start();
        self.skip(',');
        Ok(value.unwrap_or(Value::Null))
    }

    fn index(&mut self) -> Result<Step, KeyError> {
        let (digits, stop) = self.until(&[']']);
        match (digits.parse(), stop) {
            (Ok(index @ ..=MAX_INDEX), Some(_)) => Ok(Step::Index(index)),
            _ => Err(KeyError::Index),
        }
    }

    fn skip(&mut self, expected: char) -> bool {
        let rest = self.rest.strip_prefix(expected);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// Reads up to and including the first of `stops` that is not escaped.
    fn until(&mut self, stops: &[char]) -> (String, Option<char>) {
        let mut text = String::new();
        let mut chars = self.rest.chars();
        let stop = loop {
            match chars.next() {
                Some('\\') if !self.literal => text.extend(chars.next()),
                Some(other) if !stops.contains(&other) => text.push(other),
                stop => break stop,
            }
        };
        self.rest = chars.as_str();
        (text, stop)
    }
}

/// Gives a `--set` value its type. There are no fractions, and `007` stays a string.
pub fn typed(text: String) -> Value {
    let is = |word| text.eq_ignore_ascii_case(word);
    match text.parse::<i64>() {
        Ok(number) if text == "0" || !text.starts_with('0') => number.into(),
        _ if is("true") || is("false") => is("true").into(),
        _ if is("null") => Value::Null,
        _ => text.into(),
    }
}

/// Finds the value that a key names, and creates the objects and lists on the way to it.
pub fn entry<'v>(root: &'v mut Value, key: &[Step]) -> Result<&'v mut Value, KeyError> {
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
                let fields = here.as_object_mut().ok_or(KeyError::Clash("mapping"))?;
                fields.entry(name).or_insert_with(empty)
            }
            Step::Index(index) => {
                let items = here.as_array_mut().ok_or(KeyError::Clash("list"))?;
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
