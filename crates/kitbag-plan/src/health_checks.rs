//! The health checks that users write in CEL for custom kinds.

use std::collections::HashMap;

use cel::Value::Bool;
use cel::{Context, Program};
use serde_json::Value;

use crate::ObjectId;
use crate::health::{Health, State};
use crate::json::to_cel;
use crate::object::id::{is_built_in, split_api_version};

struct Check {
    current: Program,
    failed: Option<Program>,
}

#[derive(Debug, thiserror::Error)]
#[error("the health check of {kind}: {problem}")]
pub struct InvalidCheck {
    kind: String,
    problem: String,
}

/// The checks by group and kind. A check replaces the conventional conditions of its kind.
#[derive(Default)]
pub struct HealthChecks(HashMap<(String, String), Option<Check>>);

impl HealthChecks {
    /// Adds a check. If an expression does not compile, the error names it and objects of the kind
    /// never become healthy.
    pub fn add(
        &mut self,
        api_version: &str,
        kind: &str,
        current: &str,
        failed: Option<&str>,
    ) -> Result<(), InvalidCheck> {
        let invalid = |problem| InvalidCheck {
            kind: kind.into(),
            problem,
        };
        let group = split_api_version(api_version).0;
        if is_built_in(group) {
            return Err(invalid("only custom kinds can have one".into()));
        }
        let compile = |field: &str, source: &str| {
            Program::compile(source).map_err(|error| invalid(format!("`{field}`: {error}")))
        };
        let slot = self.0.entry((group.into(), kind.into())).or_default();
        *slot = None;
        *slot = Some(Check {
            current: compile("current", current)?,
            failed: failed.map(|source| compile("failed", source)).transpose()?,
        });
        Ok(())
    }

    /// Runs the check of the object's kind. Returns `None` if the kind has none.
    pub fn assess(&self, id: &ObjectId, json: &str) -> Option<Health> {
        let waiting =
            |detail: &str| Health::new(State::InProgress, format!("its health check {detail}"));
        let Some(check) = self.0.get(&(id.group.clone(), id.kind.clone()))? else {
            return Some(waiting("is invalid"));
        };
        let object: Value = serde_json::from_str(json).ok()?;
        let mut context = Context::default();
        context.add_variable_from_value("self", to_cel(&object));
        for (field, json) in object.as_object()? {
            context.add_variable_from_value(field, to_cel(json));
        }
        // An error is not a failure, because CEL gives one for a field that is not written yet.
        let holds = |program: &Program| matches!(program.execute(&context), Ok(Bool(true)));
        if check.failed.as_ref().is_some_and(holds) {
            let message = "its health check `failed` holds";
            return Some(Health::new(State::Failed, message));
        }
        Some(match check.current.execute(&context) {
            Ok(Bool(true)) => Health::current(),
            Ok(Bool(false)) => waiting("`current` does not hold"),
            Ok(_) => waiting("`current`: the result is not true or false"),
            Err(error) => waiting(&format!("`current`: {error}")),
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
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("the health check of Db: `failed`"),
            "{error}"
        );
    }
}
