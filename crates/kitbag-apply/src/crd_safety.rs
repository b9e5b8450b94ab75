//! Whether a change to a CRD would strand or damage the resources that exist.
//!
//! The resources decide, not the schemas: a change that all of them survive is safe.

use serde_json::Value;

use crate::engine::Engine;
use kitbag_client::client;
use kitbag_plan::event::{Cause, Obstacle};
use kitbag_plan::plan::{Desired, definitions};
use kitbag_plan::schema::Schema;

impl Engine<'_> {
    pub(super) async fn check_crd(&self, crd: &Desired) -> Result<(), Obstacle> {
        let id = crd.id();
        let unsafe_change = |why: String| {
            Obstacle::new(
                Cause::UnsafeCrd,
                format!("{id}: {why} (skipCRDUpgradeSafety lets it through)"),
            )
        };
        match self.harm_of(crd).await {
            Ok(None) => Ok(()),
            Ok(Some(harm)) => Err(unsafe_change(harm)),
            Err(error) if error.is_webhook_down() => Err(unsafe_change(format!(
                "its resources cannot be read to check them: {error}"
            ))),
            Err(error) => Err(error.obstacle(format_args!("check {id}"))),
        }
    }

    async fn harm_of(&self, crd: &Desired) -> Result<Option<String>, client::Error> {
        let client = &self.cluster.client;
        let Some(reply) = client.get(&crd.address.path()).await? else {
            return Ok(None);
        };
        let (old, new) = (reply.parse::<Value>()?, crd.manifest.value());
        if let Some(harm) = structural_harm(&old, &new) {
            return Ok(Some(harm));
        }
        let mut accepted = false;
        for resource in definitions(&old["spec"]) {
            let Some((before, after)) = changed_schemas(&old, &new, &resource.version) else {
                continue;
            };
            let (collection, mut token) = (resource.address("", "").collection(), None);
            loop {
                let objects;
                (objects, token) = match client.list(&collection, 100, token.as_deref()).await {
                    Err(client::Error::NotServed) => break,
                    page => page?.into_parts(),
                };
                // The server bounds the cost of a CRD's rules, and we are about to run them.
                if !objects.is_empty() && !std::mem::replace(&mut accepted, true) {
                    self.writer.dry_run().apply(&crd.address, &new).await?;
                }
                if let Some((object, fault)) = first_harmed(objects, before, after) {
                    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
                    let id = resource.address(text("namespace"), text("name")).id;
                    return Ok(Some(format!("in the existing {id}, {fault}")));
                }
                if token.is_none() {
                    break;
                }
            }
        }
        Ok(None)
    }
}

fn version<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    crd["spec"]["versions"]
        .as_array()?
        .iter()
        .find(|version| version["name"] == name)
}

fn structural_harm(old: &Value, new: &Value) -> Option<String> {
    if old["spec"]["scope"] != new["spec"]["scope"] {
        return Some(format!(
            "its scope changes from {} to {}",
            old["spec"]["scope"], new["spec"]["scope"]
        ));
    }
    let mut stored = old["status"]["storedVersions"]
        .as_array()?
        .iter()
        .filter_map(Value::as_str);
    let dropped = stored.find(|name| version(new, name).is_none())?;
    Some(format!("it drops the stored version {dropped}"))
}

/// The schema that a version's resources have now, and the one that they must fit.
fn changed_schemas<'a>(
    old: &'a Value,
    new: &'a Value,
    name: &str,
) -> Option<(&'a Value, &'a Value)> {
    let schema = |version: &'a Value| &version["schema"]["openAPIV3Schema"];
    let (before, mut after) = (version(old, name)?, version(new, name)?);
    // With no webhook to convert them, resources move to a new storage version as they are.
    if before["storage"] == true
        && schema(before) == schema(after)
        && new["spec"]["conversion"]["strategy"] != "Webhook"
    {
        after = new["spec"]["versions"]
            .as_array()?
            .iter()
            .find(|version| version["storage"] == true)?;
    }
    Some((schema(before), schema(after))).filter(|(before, after)| before != after)
}

/// A fault that an object has already is not the change's doing.
fn first_harmed(objects: Vec<Value>, before: &Value, after: &Value) -> Option<(Value, String)> {
    if objects.is_empty() {
        return None;
    }
    let (mut before, mut after) = (Schema::new(before), Schema::new(after));
    objects.into_iter().find_map(|object| {
        let faults = after.faults(&object);
        let known = if faults.is_empty() {
            Vec::new()
        } else {
            before.faults(&object)
        };
        Some((
            object,
            faults.into_iter().find(|fault| !known.contains(fault))?,
        ))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema(spec: &Value) -> Value {
        json!({"type": "object", "properties": {"spec": spec}})
    }

    fn spec(size: Value) -> Value {
        json!({"type": "object", "properties": {"size": size}})
    }

    fn with(mut spec: Value, key: &str, value: Value) -> Value {
        spec[key] = value;
        spec
    }

    #[test]
    fn a_change_is_harmful_only_if_an_existing_resource_suffers() {
        let integer = json!({"type": "integer"});
        let old = spec(json!({"type": "integer", "maximum": 10}));
        let extra = |field: Value| json!({"type": "object", "properties": {"size": integer, "tier": field}});
        let rule = |rule: &str| {
            with(
                old.clone(),
                "x-kubernetes-validations",
                json!([{"rule": rule}]),
            )
        };
        let cases = [
            (with(old.clone(), "description", json!("new")), None),
            (spec(json!({"type": "integer", "maximum": 20})), None),
            (spec(json!({"type": "integer", "maximum": 5})), None),
            (spec(json!({"x-kubernetes-int-or-string": true})), None),
            (extra(json!({"type": "string"})), None),
            (
                with(
                    extra(json!({"type": "string", "default": "a"})),
                    "required",
                    json!(["tier"]),
                ),
                None,
            ),
            (
                json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
                None,
            ),
            (
                json!({"type": "object", "additionalProperties": integer}),
                None,
            ),
            (rule("self.size > 1"), None),
            (rule("self == oldSelf"), None),
            (
                rule("self.size > 5"),
                Some("/spec fails the rule self.size > 5"),
            ),
            (
                spec(json!({"type": "integer", "maximum": 4})),
                Some("/spec/size"),
            ),
            (
                spec(json!({"type": "integer", "maximum": 5, "exclusiveMaximum": true})),
                Some("/spec/size"),
            ),
            (spec(json!({"type": "string"})), Some("/spec/size")),
            (
                with(
                    extra(json!({"type": "string"})),
                    "required",
                    json!(["tier"]),
                ),
                Some("tier"),
            ),
            (
                json!({"type": "object"}),
                Some("/spec/size would be dropped"),
            ),
        ];
        for (new, expected) in cases {
            let object =
                json!({"apiVersion": "a.test/v1", "metadata": {"name": "a"}, "spec": {"size": 5}});
            let found =
                first_harmed(vec![object], &schema(&old), &schema(&new)).map(|(_, fault)| fault);
            assert_eq!(found.is_some(), expected.is_some(), "{new}: {found:?}");
            assert!(
                found
                    .unwrap_or_default()
                    .contains(expected.unwrap_or_default()),
                "{new}"
            );
        }
    }

    #[test]
    fn only_a_stored_version_must_stay() {
        let crd = |names: &[&str]| {
            let versions: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
            json!({"spec": {"versions": versions}, "status": {"storedVersions": ["v1"]}})
        };
        assert_eq!(structural_harm(&crd(&["v1", "v2"]), &crd(&["v1"])), None);
        assert_eq!(
            structural_harm(&crd(&["v1", "v2"]), &crd(&["v2"])).unwrap(),
            "it drops the stored version v1"
        );
    }
}
