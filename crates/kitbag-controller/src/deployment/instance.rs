//! The deployment's BundleInstance: its spec, and the labels and annotations that it honours.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::reconcile::{Error, Hold, Reconcile, during};
use crate::events::Level;
use crate::objects;
use kitbag_api::{
    BundleDeployment, BundleInstance, DeletionPolicy, DeploymentSpec, InstanceSpec, Reason,
};
use kitbag_lifecycle::{RENDER_REQUESTED_AT, SKIP_HOOKS, is_passed_on};
use kitbag_plan::Hash;
use kitbag_render::builtin_name;

/// What a render depends on. A deletion passes the other fields on without these.
const RENDERED: [&str; 7] = [
    "bundleName",
    "config",
    "configFrom",
    "configIntegers",
    "installNamespace",
    "releaseName",
    "valuesSecretName",
];

type Fields = Map<String, Value>;

/// The fields of the instance's spec that a render depends on.
pub fn rendered_fields(spec: &DeploymentSpec, bundle_name: &str) -> Result<Fields, Hold> {
    let mut fields = spec.instance.clone();
    fields.retain(|name, _| RENDERED.contains(&name.as_str()));
    fields.insert("bundleName".into(), bundle_name.into());
    if let Some(config) = fields.get_mut("config")
        && builtin_name(&spec.provisioner_class_name) == Some("helm")
    {
        unwrap_values(config).map_err(|why| Hold::new(Reason::InvalidSpec, why))?;
    }
    Ok(fields)
}

/// rukpak takes a chart's values as YAML in the string `config.values`.
fn unwrap_values(config: &mut Value) -> Result<(), String> {
    // Flux's spelling, or a lost `|`. The chart would render its defaults, and the rest be pruned.
    let size = |value: &Value| value.as_object().map_or(0, Map::len);
    if size(config) == 1 && size(&config["values"]) > 0 {
        return Err("config.values is a mapping, not a string; write `values: |`, or put the chart's values directly in config".into());
    }
    let Some(text) = config["values"].as_str() else {
        return Ok(());
    };
    let mut keys = config.as_object().into_iter().flat_map(Map::keys);
    if let Some(key) = keys.find(|key| *key != "values") {
        return Err(format!(
            "config.{key} cannot stand beside the string config.values, which holds all values as YAML; move it in there"
        ));
    }
    *config =
        kitbag_values::parse(text.as_bytes()).map_err(|error| format!("config.values: {error}"))?;
    Ok(())
}

/// Equal once stored: the server writes `1.0` as `1`, and rounds what no 64-bit integer holds.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            let has = |(key, a)| b.get::<String>(key).is_some_and(|b| is_same(a, b));
            a.len() == b.len() && a.iter().all(has)
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Number(a), Value::Number(b)) if !(a.is_i64() && b.is_i64()) => {
            a.as_f64() == b.as_f64()
        }
        _ => a == b,
    }
}

fn copy(
    from: &BTreeMap<String, String>,
    to: &mut BTreeMap<String, String>,
    chosen: impl Fn(&str) -> bool,
) {
    let entries = from.iter().filter(|(key, _)| chosen(key));
    to.extend(entries.map(|(key, value)| (key.clone(), value.clone())));
}

/// The instance as it should be.
fn desired(
    deployment: &BundleDeployment,
    present: Option<&BundleInstance>,
    rendered: &Fields,
) -> Result<BundleInstance, serde_json::Error> {
    let mut fields = deployment.spec.instance.clone();
    fields.retain(|name, _| !RENDERED.contains(&name.as_str()));
    fields.extend(rendered.clone());
    let name = deployment.name_any();
    let mut instance = BundleInstance::new(&name, InstanceSpec::deserialize(fields)?);
    instance.spec.skip_crd_upgrade_safety |= deployment.spec.skips_crd_upgrade_safety();

    if let Some(present) = present {
        instance.metadata = present.metadata.clone();
        instance.labels_mut().retain(|key, _| !is_passed_on(key));
        // The status of an uninstall that is stuck tells people to set these, on the instance. A
        // request to render stays in any case, since its removal would be another.
        if present.metadata.deletion_timestamp.is_none() {
            instance.annotations_mut().remove(SKIP_HOOKS);
        } else if present.spec.deletion_policy == DeletionPolicy::Orphan {
            instance.spec.deletion_policy = DeletionPolicy::Orphan;
        }
    }
    copy(deployment.labels(), instance.labels_mut(), is_passed_on);
    (instance.labels_mut()).insert(BundleDeployment::LABEL.into(), name);
    copy(
        deployment.annotations(),
        instance.annotations_mut(),
        |key| [RENDER_REQUESTED_AT, SKIP_HOOKS].contains(&key),
    );
    Ok(instance)
}

/// The instance while its Bundle is not settled. Any change has it try the Bundle that it names
/// again, even one that was rolled back, so it gets only the means to stop it and to spare objects.
fn held(present: &BundleInstance, asked: &InstanceSpec) -> BundleInstance {
    let mut instance = BundleInstance::new("", present.spec.clone());
    instance.metadata = present.metadata.clone();
    instance.spec.suspend |= asked.suspend;
    instance.spec.pinned_revision = asked.pinned_revision.or(present.spec.pinned_revision);
    instance.spec.deletion_policy = asked.deletion_policy;
    instance
}

/// All of an instance that a deployment has a say in.
fn intent(instance: &BundleInstance) -> Value {
    json!([instance.spec, instance.labels(), instance.annotations()])
}

impl Reconcile<'_> {
    /// Creates or updates the instance. Without `rendered`, it goes on with what it has installed.
    pub(super) async fn keep_instance(&mut self, rendered: Option<&Fields>) -> Result<(), Error> {
        let present = self.instance.clone();
        let is_held = rendered.is_none() && self.deployment.metadata.deletion_timestamp.is_none();
        let rendered = match (rendered, &present) {
            (Some(rendered), _) => rendered.clone(),
            (None, Some(present)) => {
                let spec = json!(present.spec);
                (RENDERED.iter())
                    .filter_map(|&name| Some((name.into(), spec.get(name)?.clone())))
                    .collect()
            }
            (None, None) => return Ok(()),
        };
        let mut desired =
            desired(&self.deployment, present.as_deref(), &rendered).map_err(Error::Spec)?;
        if let Some(present) = present.as_ref().filter(|_| is_held) {
            desired = held(present, &desired.spec);
        }
        let key = Hash::of(&(
            &desired.spec,
            self.deployment.labels(),
            self.deployment.annotations(),
        ));
        if (present.as_ref()).is_some_and(|it| is_same(&intent(it), &intent(&desired))) {
            self.memory.agreed = Some(key);
            return Ok(());
        }
        self.confirm().await?;
        let mut body = json!(desired);
        if let Some(spec) = body["spec"].as_object_mut() {
            spec.retain(|_, value| !value.is_null());
        }
        let reply = if present.is_some() {
            self.client.replace(&objects::path(&desired), &body).await
        } else {
            let collection = BundleInstance::url_path(&(), None);
            self.client.create(&collection, &body).await
        };
        let written = reply.and_then(|reply| reply.parse());
        self.wrote_instance(written.map_err(during("write the BundleInstance"))?);
        if self.memory.agreed.replace(key) == Some(key) {
            let message = "the BundleInstance was changed or deleted, and is put back; change the BundleDeployment instead";
            self.event(Level::Warning, "InstanceRestored", message);
        }
        Ok(())
    }

    pub(super) fn wrote_instance(&mut self, instance: Arc<BundleInstance>) {
        self.memory.written_instance = Some(instance.clone());
        self.instance = Some(instance);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_string_under_values_is_read_as_yaml() {
        for (config, expected) in [
            (json!({"values": "a: {b: 1}"}), Ok(json!({"a": {"b": 1}}))),
            (
                json!({"values": "\u{feff}a: off\r\n"}),
                Ok(json!({"a": false})),
            ),
            (json!({"values": "# none\n"}), Ok(json!({}))),
            (json!({"values": "values: a"}), Ok(json!({"values": "a"}))),
            (
                json!({"values": {"a": 1}}),
                Err("config.values is a mapping"),
            ),
            (json!({"values": {}}), Ok(json!({"values": {}}))),
            (
                json!({"values": {"a": 1}, "b": 2}),
                Ok(json!({"values": {"a": 1}, "b": 2})),
            ),
            (json!({"a": "b: 1"}), Ok(json!({"a": "b: 1"}))),
            (json!({"values": "a: 1", "b": 2}), Err("config.b cannot")),
            (json!({"values": "text"}), Err("config.values: line 1")),
        ] {
            let mut found = config.clone();
            match (unwrap_values(&mut found), expected) {
                (Err(why), Err(start)) => assert!(why.starts_with(start), "{why}"),
                (outcome, expected) => assert_eq!(outcome.ok().map(|()| found), expected.ok()),
            }
        }
    }
}
