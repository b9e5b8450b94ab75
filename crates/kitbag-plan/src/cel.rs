//! CEL over objects: the health checks that users write, and the rules that CRDs carry.

use std::collections::HashMap;

use cel::{Context, Program};
use serde_json::Value;

use crate::health::{Health, State};
use crate::id::{ObjectId, split_api_version};
use crate::order::is_built_in;

pub struct Predicate(Program);

impl Predicate {
    pub fn compile(source: &str) -> Result<Self, String> {
        Program::compile(source)
            .map(Self)
            .map_err(|error| error.to_string())
    }

    pub fn holds(&self, context: &Context) -> Result<bool, String> {
        match self.0.execute(context) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("the result is not true or false".into()),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// Not through serde, which would make every whole number unsigned.
pub fn value(json: &Value) -> cel::Value {
    match json {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or(f64::NAN).into(),
        },
        Value::String(text) => text.clone().into(),
        Value::Array(items) => items.iter().map(value).collect::<Vec<_>>().into(),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, json)| (key.clone(), value(json)));
            entries.collect::<HashMap<_, _>>().into()
        }
    }
}

struct Check {
    current: Predicate,
    failed: Option<Predicate>,
}

/// Rules that replace the conventional conditions of custom kinds.
#[derive(Default)]
pub struct HealthChecks(HashMap<(String, String), Option<Check>>);

impl HealthChecks {
    /// The error names the expression that does not compile. The kind is then never healthy.
    pub fn add(
        &mut self,
        api_version: &str,
        kind: &str,
        current: &str,
        failed: Option<&str>,
    ) -> Result<(), String> {
        let group = split_api_version(api_version).0;
        if is_built_in(group) {
            return Err(format!(
                "the health check of {kind}: only custom kinds can have one"
            ));
        }
        let compile = |field: &str, source: &str| {
            Predicate::compile(source)
                .map_err(|error| format!("the health check of {kind}: `{field}`: {error}"))
        };
        let slot = self.0.entry((group.into(), kind.into())).or_default();
        *slot = None;
        *slot = Some(Check {
            current: compile("current", current)?,
            failed: failed.map(|source| compile("failed", source)).transpose()?,
        });
        Ok(())
    }

    /// `None` if the object's kind has no check.
    pub fn assess(&self, id: &ObjectId, json: &str) -> Option<Health> {
        let Some(check) = self.0.get(&(id.group.clone(), id.kind.clone()))? else {
            return Some(Health::new(
                State::InProgress,
                "its health check is invalid",
            ));
        };
        let object: Value = serde_json::from_str(json).ok()?;
        let mut context = Context::default();
        context.add_variable_from_value("self", value(&object));
        for (field, json) in object.as_object()? {
            context.add_variable_from_value(field, value(json));
        }
        // A field that the operator has yet to write is an error in CEL, and means "not yet".
        let failed = check
            .failed
            .as_ref()
            .is_some_and(|failed| failed.holds(&context) == Ok(true));
        Some(match check.current.holds(&context) {
            _ if failed => Health::new(State::Failed, "its health check `failed` holds"),
            Ok(true) => Health::current(),
            Ok(false) => Health::new(
                State::InProgress,
                "its health check `current` does not hold",
            ),
            Err(error) => Health::new(
                State::InProgress,
                format!("its health check `current`: {error}"),
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_check_decides_and_a_missing_field_means_not_yet() {
        let mut checks = HealthChecks::default();
        let (current, failed) = ("status.up + 1 > spec.size", "self.status.phase == 'Broken'");
        checks
            .add("a.test/v1", "Db", current, Some(failed))
            .unwrap();
        let id = ObjectId {
            group: "a.test".into(),
            kind: "Db".into(),
            namespace: String::new(),
            name: "a".into(),
        };
        for (status, expected) in [
            (json!({}), State::InProgress),
            (json!({"up": 1}), State::InProgress),
            (json!({"up": 2}), State::Current),
            (json!({"up": 2, "phase": "Broken"}), State::Failed),
        ] {
            let object = json!({"spec": {"size": 2}, "status": status}).to_string();
            assert_eq!(
                checks.assess(&id, &object).unwrap().state,
                expected,
                "{object}"
            );
        }
    }

    #[test]
    fn a_broken_expression_is_named() {
        let error = HealthChecks::default()
            .add("a.test/v1", "Db", "true", Some("a =="))
            .unwrap_err();
        assert!(
            error.starts_with("the health check of Db: `failed`"),
            "{error}"
        );
    }
}
