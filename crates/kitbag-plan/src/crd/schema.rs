//! Predicts how the API server would treat a custom resource under a CRD's schema.

use std::collections::HashMap;

use cel::{Context, Program};
use serde_json::{Value, json};

use crate::json::{fields, items};

pub(super) struct Schema<'a> {
    root: &'a Value,
    /// This is `None` if the schema cannot be compiled, as with a pattern in Go's own syntax.
    validator: Option<jsonschema::Validator>,
    /// The compiled CEL rules, with `None` for one that does not compile here.
    rules: HashMap<&'a str, Option<Program>>,
}

impl<'a> Schema<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        let mut standard = root.clone();
        standardise(&mut standard);
        let validator = jsonschema::draft4::options()
            .should_validate_formats(false)
            .build(&standard);
        Self {
            root,
            validator: validator.ok(),
            rules: HashMap::new(),
        }
    }

    /// Lists what the server would refuse or drop. No fault quotes a value, which may be a
    /// password.
    pub(super) fn faults(&mut self, object: &Value) -> Vec<String> {
        let (mut object, mut faults) = (object.clone(), Vec::new());
        self.walk(self.root, &mut object, "", &mut faults);
        for error in self.validator.iter().flat_map(|it| it.iter_errors(&object)) {
            let (path, problem) = (error.instance_path(), error.masked());
            faults.push(format!("{path} would be invalid: {problem}"));
        }
        faults
    }

    /// Fills in defaults, and finds pruned fields and broken rules.
    fn walk(&mut self, schema: &'a Value, value: &mut Value, path: &str, faults: &mut Vec<String>) {
        match value {
            Value::Object(map) => {
                for (name, property) in fields(&schema["properties"]) {
                    if let Some(default) = property.get("default") {
                        map.entry(name).or_insert_with(|| default.clone());
                    }
                }
                let is_resource =
                    path.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
                let open = schema["x-kubernetes-preserve-unknown-fields"] == true
                    || schema["additionalProperties"] == true;
                for (name, value) in map {
                    if is_resource && matches!(name.as_str(), "apiVersion" | "kind" | "metadata") {
                        continue;
                    }
                    let others = schema
                        .get("additionalProperties")
                        .filter(|it| it.is_object());
                    match schema["properties"].get(name).or(others) {
                        Some(schema) => self.walk(schema, value, &format!("{path}/{name}"), faults),
                        None if open => {}
                        None => faults.push(format!("{path}/{name} would be dropped")),
                    }
                }
            }
            Value::Array(items) if schema["items"].is_object() => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.walk(&schema["items"], item, &format!("{path}/{index}"), faults);
                }
            }
            _ => {}
        }
        let rules = items(&schema["x-kubernetes-validations"]);
        for rule in rules.filter_map(|rule| rule["rule"].as_str()) {
            if self.breaks(rule, value) {
                faults.push(format!("{path} fails the rule {rule}"));
            }
        }
    }

    /// Whether a value breaks a rule. A rule that needs `oldSelf` or Kubernetes's own CEL functions
    /// cannot be evaluated here, and counts as met.
    fn breaks(&mut self, rule: &'a str, value: &Value) -> bool {
        let compile = || Program::compile(rule).ok();
        let Some(program) = self.rules.entry(rule).or_insert_with(compile) else {
            return false;
        };
        let mut context = Context::default();
        context.add_variable_from_value("self", crate::cel::value(value));
        matches!(program.execute(&context), Ok(cel::Value::Bool(false)))
    }
}

/// Rewrites OpenAPI's `nullable` into its JSON Schema form.
fn standardise(schema: &mut Value) {
    if schema["nullable"] == true && schema["type"].is_string() {
        schema["type"] = json!([schema["type"], "null"]);
    }
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(standardise)
            }
            ("items" | "additionalProperties", value) => standardise(value),
            _ => {}
        }
    }
}
