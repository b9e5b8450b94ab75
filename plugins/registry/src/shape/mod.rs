//! Fits a document to a named type, as OLM does by decoding it into Go structs.
//!
//! Published bundles rely on that: they carry misplaced fields that OLM drops and that a
//! server-side apply would refuse. What comes out has no unknown field, no null field and no value
//! of the wrong type, so the rest of this crate may index into it freely.
//!
//! The types are tables: a type's name, then `field:type` for each field, where a type is another's
//! name, `string`, `integer`, `number`, `boolean`, `any`, `[]T`, `{}T`, or `~T` for "a T, a list
//! of them, or a scalar". A type marked `...` has further fields that are of no interest.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use kitbag_sdk::yaml::{Entries, Node, View};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

static TYPES: LazyLock<BTreeMap<&str, Type>> = LazyLock::new(|| {
    let tables = [include_str!("kubernetes.txt"), include_str!("olm.txt")];
    let lines = tables.into_iter().flat_map(str::lines);
    let words = lines.filter(|line| !line.starts_with('#'));
    let (mut types, mut current) = (BTreeMap::<_, Type>::new(), "");
    for word in words.flat_map(str::split_ascii_whitespace) {
        match word.split_once(':') {
            Some(field) => types.entry(current).or_default().fields.push(field),
            None if word == "..." => types.entry(current).or_default().open = true,
            None => current = word,
        }
    }
    types
});

#[derive(Default)]
struct Type {
    fields: Vec<(&'static str, &'static str)>,
    open: bool,
}

/// A document in the shape of a type.
pub struct Fitted {
    pub value: Value,
    /// The paths of the first few fields that were dropped.
    pub unknown: Vec<String>,
}

impl Fitted {
    pub fn decode<T: DeserializeOwned>(self) -> Result<T, String> {
        serde_json::from_value(self.value).map_err(|error| error.to_string())
    }
}

/// The error names the path of a value of the wrong type.
pub fn fit(node: Node<'_>, shape: &'static str) -> Result<Fitted, String> {
    let mut walk = Walk::default();
    let value = walk.value(node, shape)?;
    let unknown = walk.unknown;
    Ok(Fitted { value, unknown })
}

enum Step<'d> {
    Key(&'d str),
    Index(usize),
}

#[derive(Default)]
struct Walk<'d> {
    path: Vec<Step<'d>>,
    unknown: Vec<String>,
}

impl<'d> Walk<'d> {
    const MAX_UNKNOWN: usize = 5;

    fn value(&mut self, node: Node<'d>, shape: &'static str) -> Result<Value, String> {
        let either = shape.strip_prefix('~');
        match (node.view(), shape) {
            (_, "any")
            | (View::Str(_), "string")
            | (View::Bool(_), "boolean")
            | (View::Int(_), "integer")
            | (View::Int(_) | View::Uint(_) | View::Float(_), "number") => Ok(node.to_value()),
            (View::Float(number), "integer") if number.fract() == 0.0 => Ok(node.to_value()),
            (View::Seq(items), _) if either.is_some() || shape.starts_with("[]") => {
                let item = shape.strip_prefix("[]").unwrap_or(shape);
                let fit = |(index, node)| self.child(Step::Index(index), node, item);
                items.enumerate().map(fit).collect()
            }
            (View::Map(entries), _) if shape.starts_with("{}") => {
                let fit = |(key, node)| Ok((key, self.child(Step::Key(key), node, &shape[2..])?));
                entries.map(fit).collect()
            }
            (View::Map(entries), _) => match TYPES.get(either.unwrap_or(shape)) {
                Some(known) => self.fields(entries, known),
                None => Err(self.mismatch(shape)),
            },
            _ if either.is_some() => Ok(node.to_value()),
            // In a list or a map, Go reads null as the zero value.
            (View::Null, "string") => Ok("".into()),
            (View::Null, "integer") => Ok(0.into()),
            (View::Null, _) if TYPES.contains_key(shape) => Ok(Map::new().into()),
            _ => Err(self.mismatch(shape)),
        }
    }

    fn child(
        &mut self,
        step: Step<'d>,
        node: Node<'d>,
        shape: &'static str,
    ) -> Result<Value, String> {
        self.path.push(step);
        let value = self.value(node, shape);
        self.path.pop();
        value
    }

    fn fields(&mut self, entries: Entries<'d>, known: &Type) -> Result<Value, String> {
        let mut fields = Map::new();
        for (key, node) in entries {
            match known.fields.iter().find(|(name, _)| *name == key) {
                Some(_) if node.is_null() => {}
                Some((_, shape)) => {
                    fields.insert(key.to_owned(), self.child(Step::Key(key), node, shape)?);
                }
                None if known.open || self.unknown.len() == Self::MAX_UNKNOWN => {}
                None => {
                    self.path.push(Step::Key(key));
                    self.unknown.push(self.place());
                    self.path.pop();
                }
            }
        }
        Ok(fields.into())
    }

    fn place(&self) -> String {
        let steps = self.path.iter().map(|step| match step {
            Step::Key(key) => format!(".{key}"),
            Step::Index(index) => format!("[{index}]"),
        });
        let path: String = steps.collect();
        match path.strip_prefix('.') {
            Some(path) => format!("`{path}`"),
            None => "the document".to_owned(),
        }
    }

    fn mismatch(&self, shape: &str) -> String {
        let expected = match shape {
            "string" => "a string; quote it",
            "integer" => "an integer",
            "number" => "a number",
            "boolean" => "true or false",
            _ if shape.starts_with("[]") => "a list",
            _ => "a mapping",
        };
        format!("{} must be {expected}", self.place())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_has_a_type_that_exists() {
        let scalars = ["string", "integer", "number", "boolean", "any"];
        for (field, shape) in TYPES.values().flat_map(|known| &known.fields) {
            let name = shape.trim_start_matches(['[', ']', '{', '}', '~']);
            assert!(
                scalars.contains(&name) || TYPES.contains_key(name),
                "{field}"
            );
        }
    }

    #[test]
    fn no_type_is_in_both_tables() {
        let names = |table: &'static str| {
            table
                .lines()
                .filter(|line| line.starts_with(char::is_uppercase))
        };
        let count =
            names(include_str!("kubernetes.txt")).count() + names(include_str!("olm.txt")).count();
        assert_eq!(count, TYPES.len());
    }
}
