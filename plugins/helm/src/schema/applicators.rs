//! The keywords that apply further schemas, to the value itself or to its parts.

use kitbag_gotmpl::{Map, Str, Value};

use super::{Broken, Draft, Outcome, Visit, list, matches};

/// The reasons shown for an `anyOf` or `oneOf` that nothing satisfies.
const MAX_REASONS: usize = 6;

impl Visit<'_> {
    pub(super) fn applicator(&mut self, keyword: &[u8], argument: &Value) -> Result<(), Broken> {
        match (keyword, argument, self.value) {
            (b"$ref" | b"$dynamicRef" | b"$recursiveRef", Value::String(reference), _) => {
                self.reference(&reference.text())
            }
            (b"allOf", _, _) => list(argument).iter().try_for_each(|s| self.require(s)),
            (b"anyOf", Value::List(choices), _) => self.choose(choices, usize::MAX),
            (b"oneOf", Value::List(choices), _) => self.choose(choices, 1),
            (b"not", _, _) => self.forbid(argument),
            (b"if", _, _) => self.conditional(argument),
            (_, _, Value::Map(object)) => self.on_object(keyword, argument, object),
            (_, _, Value::List(items)) => self.on_array(keyword, argument, items),
            _ => Ok(()),
        }
    }

    fn attempt(&self, schema: &Value) -> Result<Outcome, Broken> {
        self.validator
            .apply(schema, self.scope, self.value, self.at)
    }

    fn require(&mut self, schema: &Value) -> Result<(), Broken> {
        let outcome = self.attempt(schema)?;
        self.outcome.absorb(outcome);
        Ok(())
    }

    fn reference(&mut self, reference: &str) -> Result<(), Broken> {
        match self.validator.references.resolve(reference, self.scope)? {
            Some((schema, scope)) => {
                let outcome = self.validator.apply(&schema, &scope, self.value, self.at)?;
                self.outcome.absorb(outcome);
            }
            // The schema that was not fetched may describe any part of the value.
            None => {
                self.outcome.indices.extend(0..list(self.value).len());
                if let Value::Map(object) = self.value {
                    self.outcome.keys.extend(object.entries().keys().cloned());
                }
            }
        }
        Ok(())
    }

    fn choose(&mut self, choices: &[Value], at_most: usize) -> Result<(), Broken> {
        let (mut passed, mut reasons) = (0, Vec::new());
        for choice in choices {
            let outcome = self.attempt(choice)?;
            if outcome.is_valid() {
                passed += 1;
                self.outcome.absorb(outcome);
            } else {
                reasons.extend(outcome.problems);
            }
        }
        if passed == 0 {
            let mut problem = String::from("fits none of the alternatives");
            for reason in reasons.iter().take(MAX_REASONS) {
                problem += &format!("\n- {}", reason.replace('\n', "\n  "));
            }
            self.complain(problem);
        } else if passed > at_most {
            self.complain("fits more than one alternative of a `oneOf`");
        }
        Ok(())
    }

    fn forbid(&mut self, schema: &Value) -> Result<(), Broken> {
        if self.attempt(schema)?.is_valid() {
            self.complain("fits a schema that `not` forbids");
        }
        Ok(())
    }

    fn conditional(&mut self, condition: &Value) -> Result<(), Broken> {
        let outcome = self.attempt(condition)?;
        let branch = if outcome.is_valid() {
            self.outcome.absorb(outcome);
            "then"
        } else {
            "else"
        };
        self.require(&self.schema.get(branch).unwrap_or_default())
    }

    fn on_object(&mut self, keyword: &[u8], argument: &Value, object: &Map) -> Result<(), Broken> {
        for (key, value) in object.entries().iter() {
            match (keyword, argument) {
                (b"properties", Value::Map(schemas)) => {
                    if let Some(schema) = schemas.get(key) {
                        self.property(&schema, key, value)?;
                    }
                }
                (b"patternProperties", Value::Map(schemas)) => {
                    for (pattern, schema) in schemas.entries().iter() {
                        if matches(pattern, key)? {
                            self.property(schema, key, value)?;
                        }
                    }
                }
                (b"additionalProperties", _) => {
                    if !self.is_described(key)? {
                        self.property(argument, key, value)?;
                    }
                }
                (b"propertyNames", _) => {
                    let (name, at) = (key.clone().into(), self.at.key(key));
                    if !self
                        .validator
                        .apply(argument, self.scope, &name, &at)?
                        .is_valid()
                    {
                        (self.outcome.problems).push(format!("{at}: is not an allowed name"));
                    }
                }
                (
                    b"dependencies" | b"dependentRequired" | b"dependentSchemas",
                    Value::Map(rules),
                ) => match rules.get(key) {
                    Some(Value::List(keys)) => self.require_keys(object, &keys),
                    schema => self.require(&schema.unwrap_or_default())?,
                },
                _ => break,
            }
        }
        Ok(())
    }

    fn is_described(&self, key: &Str) -> Result<bool, Broken> {
        if matches!(self.schema.get("properties"), Some(Value::Map(named)) if named.contains_key(key))
        {
            return Ok(true);
        }
        let Some(Value::Map(patterns)) = self.schema.get("patternProperties") else {
            return Ok(false);
        };
        let patterns = patterns.entries();
        (patterns.keys()).try_fold(false, |found, pattern| Ok(found || matches(pattern, key)?))
    }

    fn property(&mut self, schema: &Value, key: &Str, value: &Value) -> Result<(), Broken> {
        let outcome = (self.validator).apply(schema, self.scope, value, &self.at.key(key))?;
        self.outcome.problems.extend(outcome.problems);
        self.outcome.keys.push(key.clone());
        Ok(())
    }

    fn on_array(
        &mut self,
        keyword: &[u8],
        argument: &Value,
        items: &[Value],
    ) -> Result<(), Broken> {
        let tuple = |keyword| Some(self.schema.get(keyword)?.items()?.len());
        let first = match (keyword, argument) {
            (b"items" | b"prefixItems", Value::List(schemas)) => {
                let mut pairs = schemas.iter().zip(items).enumerate();
                return pairs
                    .try_for_each(|(index, (schema, item))| self.item(schema, index, item));
            }
            (b"items", _) if self.scope.draft == Draft::V2020 => tuple("prefixItems").unwrap_or(0),
            (b"items", _) => 0,
            (b"additionalItems", _) => tuple("items").unwrap_or(items.len()),
            (b"contains", _) => return self.contains(argument, items),
            _ => return Ok(()),
        };
        let mut rest = items.iter().enumerate().skip(first);
        rest.try_for_each(|(index, item)| self.item(argument, index, item))
    }

    fn item(&mut self, schema: &Value, index: usize, item: &Value) -> Result<(), Broken> {
        let outcome = (self.validator).apply(schema, self.scope, item, &self.at.index(index))?;
        self.outcome.problems.extend(outcome.problems);
        self.outcome.indices.push(index);
        Ok(())
    }

    fn contains(&mut self, schema: &Value, items: &[Value]) -> Result<(), Broken> {
        let mut found = 0.0;
        for (index, item) in items.iter().enumerate() {
            if (self.validator.apply(schema, self.scope, item, self.at)?).is_valid() {
                found += 1.0;
                (self.outcome.indices).extend((self.scope.draft == Draft::V2020).then_some(index));
            }
        }
        let bound = |keyword, default| match self.schema.get(keyword) {
            Some(Value::Float(bound)) if self.scope.draft >= Draft::V2019 => bound,
            _ => default,
        };
        if found < bound("minContains", 1.0) {
            self.complain("has too few items that fit `contains`");
        } else if found > bound("maxContains", f64::INFINITY) {
            self.complain("has too many items that fit `contains`");
        }
        Ok(())
    }

    /// Runs after the other keywords, on what they did not look at.
    pub(super) fn unevaluated(&mut self) -> Result<(), Broken> {
        if let Value::Map(object) = self.value
            && let Some(schema) = self.schema.get("unevaluatedProperties")
        {
            let mut rest = object.entries().clone();
            self.outcome
                .keys
                .iter()
                .for_each(|key| drop(rest.remove(key)));
            (rest.iter()).try_for_each(|(key, value)| self.property(&schema, key, value))?;
        }
        if let Value::List(items) = self.value
            && let Some(schema) = self.schema.get("unevaluatedItems")
        {
            let mut rest: Vec<_> = items.iter().enumerate().map(Some).collect();
            self.outcome
                .indices
                .iter()
                .for_each(|&index| rest[index] = None);
            (rest.into_iter().flatten()).try_for_each(|(i, item)| self.item(&schema, i, item))?;
        }
        Ok(())
    }
}
