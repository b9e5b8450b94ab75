//! What the API server would make of a custom resource under a CRD's schema.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::cel::{self, Predicate};

pub struct Schema<'a> {
    root: &'a Value,
    /// `None` if it cannot be built, as with a pattern that only Go reads.
    validator: Option<jsonschema::Validator>,
    /// `None` for a rule that does not compile here.
    rules: HashMap<&'a str, Option<Predicate>>,
}

impl<'a> Schema<'a> {
    pub fn new(root: &'a Value) -> Self {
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

    /// What would be refused or lost. No fault quotes a value, which may be a password.
    pub fn faults(&mut self, object: &Value) -> Vec<String> {
        let (mut object, mut faults) = (object.clone(), Vec::new());
        self.walk(self.root, &mut object, "", &mut faults);
        let errors = self
            .validator
            .iter()
            .flat_map(|validator| validator.iter_errors(&object));
        faults.extend(errors.map(|error| {
            format!(
                "{} would be invalid: {}",
                error.instance_path(),
                error.masked()
            )
        }));
        faults
    }

    /// Fills in defaults, and finds pruned fields and broken rules.
    fn walk(&mut self, schema: &'a Value, value: &mut Value, path: &str, faults: &mut Vec<String>) {
        match value {
            Value::Object(map) => {
                for (name, property) in schema["properties"].as_object().into_iter().flatten() {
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
                        .filter(|others| others.is_object());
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
        let rules = schema["x-kubernetes-validations"]
            .as_array()
            .into_iter()
            .flatten();
        for rule in rules.filter_map(|rule| rule["rule"].as_str()) {
            if self.breaks(rule, value) {
                faults.push(format!("{path} fails the rule {rule}"));
            }
        }
    }

    /// A rule that needs `oldSelf` or Kubernetes's own functions gives an error, and no verdict.
    fn breaks(&mut self, rule: &'a str, value: &Value) -> bool {
        let predicate = self
            .rules
            .entry(rule)
            .or_insert_with(|| Predicate::compile(rule).ok());
        let mut context = ::cel::Context::default();
        context.add_variable_from_value("self", cel::value(value));
        predicate
            .as_ref()
            .is_some_and(|predicate| predicate.holds(&context) == Ok(false))
    }
}

/// Rewrites OpenAPI's `nullable` as JSON Schema has it.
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
