//! Checks values against `values.schema.json`: JSON Schema, drafts 4 to 2020-12.
//!
//! Messages name keys and never quote a value, which may be secret.
//!
//! The validator is hand-written for speed. It interprets the schema as it stands, so the parts
//! that no value reaches cost only their parsing. The maintained crates compile the whole schema
//! first. These are processor times on an AMD EPYC, for 15 public charts that have a schema and
//! render in 12 to 37 ms:
//!
//! | Validator         | Added to a render     | Component | Its first compile |
//! | ----------------- | --------------------- | --------- | ----------------- |
//! | This one          |                       | 2.7 MB    | 2.9 s             |
//! | `boon` 0.6        | 5 to 34 ms, median 8  | 3.9 MB    | 4.5 s             |
//! | `jsonschema` 0.66 | 1 to 6 ms, median 4   | 7.0 MB    | 9.4 s             |

mod applicators;
mod assertions;
mod draft;
mod error;
mod formats;
mod references;

use std::cell::Cell;
use std::fmt;

use kitbag_gotmpl::{Map, Str, Value};
use kitbag_sdk::{Failure, Host, serde_json};

use self::draft::{Draft, introduced};
use self::error::{Broken, MAX_DEPTH};
use self::references::{References, Scope};
use crate::chart::{Chart, File};
use crate::values::Path;

/// The problems listed in one message.
const MAX_SHOWN: usize = 20;

/// Checks a chart and its subcharts, each against its own schema.
pub fn check(chart: &Chart, values: &Map, host: &dyn Host) -> Result<(), Failure> {
    check_at(chart, values, &Path::Root, host)
}

fn check_at(chart: &Chart, values: &Map, at: &Path<'_>, host: &dyn Host) -> Result<(), Failure> {
    if let Some(file) = &chart.contents.schema {
        check_against(file, values, at, host)?;
    }
    for subchart in &chart.subcharts {
        if let Some(Value::Map(section)) = values.get(subchart.name()) {
            check_at(
                subchart,
                &section,
                &at.key(subchart.name().as_bytes()),
                host,
            )?;
        }
    }
    Ok(())
}

fn check_against(file: &File, values: &Map, at: &Path<'_>, host: &dyn Host) -> Result<(), Failure> {
    let text = file.read(host)?;
    let schema = kitbag_sprig::json::decode(&text).map_err(|error| {
        // Go's messages, which that reader keeps to, have no place in them.
        let place = serde_json::from_slice::<serde_json::Value>(&text).err();
        let line = place.map_or(1, |place| place.line() as u32);
        file.fault(format_args!("not JSON: {error}")).at_line(line)
    })?;
    if !matches!(schema, Value::Map(_) | Value::Bool(_)) {
        return Err(file.fault("a schema must be a JSON object"));
    }
    let validator = Validator {
        references: References::new(&schema),
        depth: Cell::new(0),
    };
    let outcome = validator.apply(
        &schema,
        &validator.references.root,
        &values.clone().into(),
        at,
    );
    let problems = outcome.map_err(|error| file.fault(error))?.problems;
    for address in validator.references.unfetched.take() {
        let path = file.path();
        host.warn(&format!(
            "{path}: {address} is not fetched, so it accepts every value"
        ));
    }
    if problems.is_empty() {
        return Ok(());
    }
    let mut message = String::from("the values do not meet the schema:");
    for problem in problems.iter().take(MAX_SHOWN) {
        message += &format!("\n- {}", problem.replace('\n', "\n  "));
    }
    if problems.len() > MAX_SHOWN {
        message += &format!("\n- and {} more", problems.len() - MAX_SHOWN);
    }
    Err(file.fault(message))
}

/// What applying a schema to a value found.
#[derive(Default)]
struct Outcome {
    problems: Vec<String>,
    /// The keys and indices that some keyword looked at, for `unevaluated...`.
    keys: Vec<Str>,
    indices: Vec<usize>,
}

impl Outcome {
    fn is_valid(&self) -> bool {
        self.problems.is_empty()
    }

    /// Takes in what another schema found in the same value.
    fn absorb(&mut self, other: Self) {
        self.problems.extend(other.problems);
        self.keys.extend(other.keys);
        self.indices.extend(other.indices);
    }
}

struct Validator {
    references: References,
    depth: Cell<u32>,
}

/// One schema object being applied to one value.
struct Visit<'a> {
    validator: &'a Validator,
    schema: &'a Map,
    scope: &'a Scope,
    value: &'a Value,
    at: &'a Path<'a>,
    outcome: Outcome,
}

impl Validator {
    fn apply(
        &self,
        schema: &Value,
        scope: &Scope,
        value: &Value,
        at: &Path<'_>,
    ) -> Result<Outcome, Broken> {
        let Value::Map(keywords) = schema else {
            let refused = matches!(schema, Value::Bool(false));
            let problems = Vec::from_iter(refused.then(|| format!("{at}: is not allowed")));
            return Ok(Outcome {
                problems,
                ..Outcome::default()
            });
        };
        let depth = self.depth.replace(self.depth.get() + 1);
        if depth == MAX_DEPTH {
            return Err(Broken::Cycle);
        }
        let mut visit = Visit {
            validator: self,
            schema: keywords,
            scope: &scope.enter(schema),
            value,
            at,
            outcome: Outcome::default(),
        };
        visit.run()?;
        self.depth.set(depth);
        Ok(visit.outcome)
    }
}

impl Visit<'_> {
    fn run(&mut self) -> Result<(), Broken> {
        let keywords = self.schema.entries();
        // Before 2019 a reference stands for the whole schema that holds it.
        let only_reference = self.scope.draft < Draft::V2019 && keywords.contains_key(&b"$ref"[..]);
        for (keyword, argument) in keywords.iter() {
            if self.scope.draft >= introduced(keyword) && (!only_reference || **keyword == *b"$ref")
            {
                self.assertion(keyword, argument)?;
                self.applicator(keyword, argument)?;
            }
        }
        if self.scope.draft >= Draft::V2019 {
            self.unevaluated()?;
        }
        Ok(())
    }

    fn complain(&mut self, problem: impl fmt::Display) {
        self.outcome
            .problems
            .push(format!("{}: {problem}", self.at));
    }
}

/// A keyword's list. Like an argument of any other wrong type, something else is ignored.
fn list(argument: &Value) -> &[Value] {
    match argument {
        Value::List(items) => items,
        _ => &[],
    }
}

fn matches(pattern: &Str, text: &Str) -> Result<bool, Broken> {
    kitbag_sprig::regex::is_match(&pattern.text(), &text.text())
        .map_err(|_| Broken::Pattern(pattern.clone()))
}
