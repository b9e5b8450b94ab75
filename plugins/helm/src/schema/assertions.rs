//! The keywords that test a value directly.

use std::slice;

use kitbag_gotmpl::{Map, Str, Value};
use kitbag_sprig::json;
use rustc_hash::FxHashSet;

use super::{Broken, Draft, Visit, formats, matches};

impl Visit<'_> {
    pub(super) fn assertion(&mut self, keyword: &[u8], argument: &Value) -> Result<(), Broken> {
        match (keyword, argument, self.value) {
            (b"type", Value::List(names), _) => self.has_type(names)?,
            (b"type", Value::String(_), _) => self.has_type(slice::from_ref(argument))?,
            (b"enum", Value::List(allowed), _) => self.is_among(allowed),
            (b"const", _, _) => self.is_among(slice::from_ref(argument)),
            (b"required", Value::List(keys), Value::Map(object)) => self.require_keys(object, keys),
            (b"uniqueItems", Value::Bool(true), Value::List(items)) => {
                let distinct: FxHashSet<_> = items.iter().map(canonical).collect();
                if distinct.len() < items.len() {
                    self.complain("must not hold the same item twice");
                }
            }
            (b"pattern", Value::String(pattern), Value::String(text))
                if !matches(pattern, text)? =>
            {
                self.complain(format_args!("must match the pattern '{pattern}'"));
            }
            // From 2019 on, a format is only a note.
            (b"format", Value::String(format), Value::String(text))
                if self.scope.draft < Draft::V2019 && !formats::fits(format, &text.text()) =>
            {
                self.complain(format_args!("must have the format {format}"));
            }
            (_, Value::Float(bound), _) => {
                self.size(keyword, *bound);
                self.range(keyword, *bound);
            }
            _ => {}
        }
        Ok(())
    }

    fn has_type(&mut self, names: &[Value]) -> Result<(), Broken> {
        let actual = match self.value {
            Value::Nil => "null",
            Value::Bool(_) => "boolean",
            Value::String(_) => "string",
            Value::List(_) => "array",
            Value::Map(_) => "object",
            _ => "number",
        };
        let names = || names.iter().filter_map(|name| name.as_str().ok());
        for name in names() {
            let fits = match &**name {
                b"integer" => number(self.value).is_some_and(|number| number.fract() == 0.0),
                b"null" | b"boolean" | b"string" | b"array" | b"object" | b"number" => {
                    **name == *actual.as_bytes()
                }
                _ => return Err(Broken::Type(name.clone())),
            };
            if fits {
                return Ok(());
            }
        }
        let wanted: Vec<_> = names().map(Str::text).collect();
        self.complain(format_args!("got {actual}, want {}", wanted.join(" or ")));
        Ok(())
    }

    fn is_among(&mut self, allowed: &[Value]) {
        let actual = canonical(self.value);
        if !allowed.iter().any(|value| canonical(value) == actual) {
            let allowed: Vec<_> = allowed.iter().map(canonical).collect();
            let allowed = Str::from(allowed.join(&b", "[..]));
            self.complain(format_args!("must be one of {allowed}"));
        }
    }

    pub(super) fn require_keys(&mut self, object: &Map, keys: &[Value]) {
        let keys = keys.iter().filter_map(|key| key.as_str().ok());
        for key in keys.filter(|key| !object.contains_key(key)) {
            (self.outcome.problems).push(format!("{}: is required", self.at.key(key)));
        }
    }

    fn size(&mut self, keyword: &[u8], bound: f64) {
        let (size, unit) = match (keyword, self.value) {
            (b"minLength" | b"maxLength", Value::String(text)) => {
                (text.text().chars().count(), "characters")
            }
            (b"minItems" | b"maxItems", Value::List(items)) => (items.len(), "items"),
            (b"minProperties" | b"maxProperties", Value::Map(map)) => (map.len(), "keys"),
            _ => return,
        };
        if keyword.starts_with(b"min") && (size as f64) < bound {
            self.complain(format_args!("must have at least {bound} {unit}"));
        } else if keyword.starts_with(b"max") && (size as f64) > bound {
            self.complain(format_args!("must have at most {bound} {unit}"));
        }
    }

    fn range(&mut self, keyword: &[u8], bound: f64) {
        let Some(number) = number(self.value) else {
            return;
        };
        // In draft 4 the exclusive keywords are flags on the inclusive ones.
        let flag = |name| matches!(self.schema.get(name), Some(Value::Bool(true)));
        let (holds, relation) = match keyword {
            b"minimum" if !flag("exclusiveMinimum") => (number >= bound, "at least"),
            b"maximum" if !flag("exclusiveMaximum") => (number <= bound, "at most"),
            b"minimum" | b"exclusiveMinimum" => (number > bound, "more than"),
            b"maximum" | b"exclusiveMaximum" => (number < bound, "less than"),
            b"multipleOf" => (is_multiple(number, bound), "a multiple of"),
            _ => return,
        };
        if !holds {
            self.complain(format_args!("must be {relation} {bound}"));
        }
    }
}

fn number(value: &Value) -> Option<f64> {
    match value {
        Value::Float(number) => Some(*number),
        _ => value.integer().map(|number| number as f64),
    }
}

/// The numbers are meant as decimals: 0.3 is a multiple of 0.1.
fn is_multiple(number: f64, unit: f64) -> bool {
    let times = number / unit;
    (times - times.round()).abs() <= times.abs() * 2.0 * f64::EPSILON
}

/// JSON in which equal values are spelled alike. What was read from YAML or JSON has one.
fn canonical(value: &Value) -> Vec<u8> {
    json::encode(value).unwrap_or_default()
}
