//! Reads the config that a plugin gets: `configFrom` in order, the values Secret, and then `config`.

use std::fmt::Display;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use kitbag_api::{BundleInstance, InstanceSpec, Reason};
use kitbag_client::Client;
use kitbag_lifecycle::{Blocker, Config, settings_hash};
use kitbag_plan::{Address, Hash, SecretValues};
use serde_json::Value;

use crate::store::secrets::Storage;
use crate::store::values::StoredValues;

/// The Secrets and ConfigMaps of `configFrom`, each with its key.
pub fn sources(spec: &InstanceSpec) -> impl Iterator<Item = (Address, &str)> {
    spec.config_from.iter().filter_map(|source| {
        let (kind, reference) = match &source.secret_ref {
            Some(secret) => ("Secret", secret),
            None => ("ConfigMap", source.config_map_ref.as_ref()?),
        };
        let address = Address::core(kind, &spec.install_namespace, &reference.name);
        Some((address, reference.key.as_str()))
    })
}

pub async fn merged(
    spec: &InstanceSpec,
    reader: &Client,
    storage: &Storage<'_>,
) -> Result<Config, Blocker> {
    let (mut values, mut secret_values) = (StoredValues::default(), SecretValues::default());
    for (address, key) in sources(spec) {
        let found = read(reader, &address, key).await?;
        if address.id.is_secret() {
            secret_values.add_config(&found);
        }
        kitbag_values::merge(&mut values.config, found);
    }
    if let Some(name) = &spec.values_secret_name {
        let stored = storage.load_values(name).await;
        let stored = stored.map_err(|error| match error.is_transient() {
            true => Blocker::waiting(Reason::Progressing, error),
            false => Blocker::failed(Reason::RenderFailed, format!("valuesSecretName: {error}")),
        })?;
        secret_values.add_config(&stored.config);
        values.overlay(stored);
    }
    values.overlay(StoredValues::inline(spec));
    Ok(Config {
        text: values.to_json(),
        secret_values: secret_values.into(),
    })
}

async fn read(reader: &Client, address: &Address, key: &str) -> Result<Value, Blocker> {
    let about = |why: &dyn Display| format!("configFrom {}: {why}", address.id);
    let failed = |why: &dyn Display| Blocker::failed(Reason::RenderFailed, about(why));
    let object: Value = match reader.get_as(&address.path()).await {
        Ok(object) => object.ok_or_else(|| failed(&"not found"))?,
        Err(error) if error.is_transient() => {
            return Err(Blocker::waiting(Reason::Progressing, about(&error)));
        }
        Err(error) => return Err(failed(&error)),
    };
    let bytes = match ["data", "binaryData"].map(|field| object[field][key].as_str()) {
        [Some(text), _] if !address.id.is_secret() => text.into(),
        [Some(encoded), _] | [_, Some(encoded)] => {
            BASE64_STANDARD.decode(encoded).unwrap_or_default()
        }
        [None, None] => return Err(failed(&format_args!("it has no key {key:?}"))),
    };
    kitbag_values::parse(&bytes).map_err(|error| failed(&format_args!("{key}: {error}")))
}

impl Storage<'_> {
    /// Whether a render of the instance with these values would have a revision's `settings`. The
    /// answer is no if `configFrom` cannot be read.
    pub async fn gives_settings(
        &self,
        instance: &BundleInstance,
        values: &StoredValues,
        settings: Hash,
    ) -> bool {
        let mut spec = instance.spec.clone();
        values.put_inline(&mut spec);
        let merged = merged(&spec, self.client, self).await;
        merged.is_ok_and(|config| settings_hash(instance, &config.text) == settings)
    }
}
