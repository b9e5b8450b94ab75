//! Fetches the source of a request, and works out the Bundle and the spec fields that it asks for.

use std::sync::Arc;

use anyhow::{Result, ensure};
use kitbag_instance::StoredValues;
use kitbag_render::{Plugin, builtin_name};
use kitbag_source::Pulled;
use kitbag_values::numbers;
use serde_json::{Value, json};

use super::bundle::BundleRequest;
use super::flags::InstallRequest;
use crate::args::parse;

/// A request whose source has been fetched and inspected.
pub struct Resolved {
    pub bundle: Value,
    pub class: String,
    pub pulled: Pulled,
    /// The plugin of the class, if the class is built in.
    pub plugin: Option<Arc<Plugin>>,
    /// The name that the bundle gives itself, if its class is built in and its format has one.
    pub package: Option<String>,
    /// The values given on the command line.
    pub values: StoredValues,
    /// The fields to set in the instance's spec. A null removes the field.
    pub fields: Value,
}

/// `current` is the installation's Bundle, or null if it has none.
pub async fn resolve(request: &InstallRequest, name: &str, current: &Value) -> Result<Resolved> {
    let bundle = BundleRequest::new(request, current)?;
    let (mut config, integers) = request.values.merged()?.into_parts();
    numbers::normalize(&mut config);
    let fetcher = request.render.fetch.fetcher()?;
    let pulled = request.server.fetch(&bundle.source, &fetcher).await?;

    // A custom class is kept from the last install. A built-in one is detected again.
    let runtime = request.render.runtime()?;
    let current_class = current["spec"]["provisionerClassName"].as_str();
    let custom = current_class.filter(|class| builtin_name(class).is_none());
    let class = match request.provisioner.as_deref().or(custom) {
        Some(class) => builtin_name(class).unwrap_or(class),
        None => runtime.detect_class(&pulled.files)?.0,
    };
    let plugin = runtime.builtin(class).transpose()?;
    ensure!(
        plugin.is_some() || parse::name(class).is_ok(),
        "{class:?} is not the name of a provisioner class"
    );
    let inspected = plugin.as_ref().map(|it| it.inspect(pulled.files.clone()));
    let package = inspected.transpose()?.and_then(|metadata| metadata.package);
    let bundle = bundle.build(name, class, &pulled);

    let mut fields = json!(request.policies);
    fields["installNamespace"] = json!(request.namespace);
    fields["releaseName"] = json!(request.release_name);
    if let Some(given) = fields.as_object_mut() {
        given.retain(|_, value| !value.is_null());
    }
    fields["bundleName"] = bundle["metadata"]["name"].clone();
    for cleared in ["valuesSecretName", "provisionerClassName", "pinnedRevision"] {
        fields[cleared] = Value::Null;
    }
    Ok(Resolved {
        bundle,
        class: class.into(),
        pulled,
        plugin,
        package,
        values: StoredValues { config, integers },
        fields,
    })
}

impl Resolved {
    /// Sets the requested fields in an instance, and removes its inline values.
    pub fn edit(&self, instance: &mut Value) {
        if let Some(spec) = instance["spec"].as_object_mut() {
            spec.extend(self.fields.as_object().cloned().unwrap_or_default());
            spec.retain(|_, value| !value.is_null());
        }
        remove_inline_values(instance);
        // `kubectl apply` and other tools keep a copy of the whole object in an annotation.
        let annotations = instance.pointer_mut("/metadata/annotations");
        let annotations = annotations.and_then(Value::as_object_mut);
        for text in annotations.into_iter().flat_map(|all| all.values_mut()) {
            if let Ok(mut copy) = serde_json::from_str(text.as_str().unwrap_or_default())
                && remove_inline_values(&mut copy)
            {
                *text = copy.to_string().into();
            }
        }
    }
}

/// Returns whether the instance had a `spec.config`.
fn remove_inline_values(instance: &mut Value) -> bool {
    let Some(spec) = instance.get_mut("spec").and_then(Value::as_object_mut) else {
        return false;
    };
    spec.remove("configIntegers");
    spec.remove("config").is_some()
}
