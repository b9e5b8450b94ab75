//! The values that `kitbag install` is given. They may hold passwords, so they are kept in a Secret
//! of the system namespace, which the instance's spec names.
//!
//! A Secret is never changed. Other values get another Secret, so that one write of the spec
//! changes the Bundle and the values together.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::encoding::{compress, open, wrap};
use super::storage::{Cause, Error, INSTANCE, KEY, Storage, failure};
use super::{config, select};
use kitbag_api::{BundleInstance, InstanceSpec};
use kitbag_plan::{Address, Hash};

/// The label that sets these Secrets apart from the instance's others.
const LABEL: &str = "core.rukpak.io/values";
const PREFIX: &str = "values-";

/// This is a stored format, in the envelope of records and revisions.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredValues {
    /// As `spec.config`.
    pub config: Value,
    /// As `spec.configIntegers`.
    pub integers: Vec<String>,
}

impl Default for StoredValues {
    fn default() -> Self {
        Self {
            config: json!({}),
            integers: Vec::new(),
        }
    }
}

impl StoredValues {
    pub fn is_empty(&self) -> bool {
        self.config == json!({})
    }

    /// Lays `upper` over these. A number has the type that it had where it came from.
    pub fn merge(&mut self, upper: Self) {
        let mut integers = upper.integers;
        let kept = (self.integers.drain(..)).filter(|it| upper.config.pointer(it).is_none());
        integers.extend(kept);
        let mut config = self.config.take();
        kitbag_values::merge(&mut config, upper.config);
        (self.config, self.integers) =
            kitbag_values::Config::from_parts(config, &integers).into_parts();
    }

    /// The text that a plugin gets, if there is no `configFrom`.
    pub fn to_json(&self) -> String {
        kitbag_values::Config::from_parts(self.config.clone(), &self.integers).to_json()
    }

    /// Gives these values, and no others, to a spec that stays in memory.
    pub fn put_inline(&self, spec: &mut InstanceSpec) {
        spec.values_secret_name = None;
        spec.config = Some(self.config.clone());
        spec.config_integers.clone_from(&self.integers);
    }

    /// A Secret for an instance. It has a new name, which tells nothing of the values.
    pub fn to_secret(&self, namespace: &str, instance: &str) -> Result<Value, Error> {
        let random = getrandom::u64().expect("the system has random numbers");
        let name = format!("kitbag.{instance}.{PREFIX}{random:016x}");
        let bytes = wrap(self).and_then(|json| compress(&json));
        let failed = |cause| failure(&Address::core("Secret", namespace, &name), cause);
        let bytes = bytes.map_err(|fault| failed(fault.into()))?;
        let labels = json!({INSTANCE: instance, LABEL: "true"});
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": namespace, "labels": labels},
            "type": "core.rukpak.io/values",
            "immutable": true,
            "data": {KEY: BASE64_STANDARD.encode(bytes)},
        }))
    }
}

impl Storage<'_> {
    /// Creates a Secret that [`StoredValues::to_secret`] has made.
    pub async fn store_values(&self, secret: &Value) -> Result<(), Error> {
        let name = secret["metadata"]["name"].as_str().unwrap_or_default();
        let address = Address::core("Secret", self.namespace, name);
        let created = self.client.create(&address.collection(), secret).await;
        created
            .map(drop)
            .map_err(|error| failure(&address, error.into()))
    }

    /// Any other Secret of the system namespace, such as another instance's, counts as missing.
    pub async fn load_values(&self, name: &str) -> Result<StoredValues, Error> {
        let address = Address::core("Secret", self.namespace, name);
        let loading = async {
            if !self.is_values_secret(name) {
                return Err(Cause::Missing);
            }
            let (bytes, _) = self.read(&address).await?.ok_or(Cause::Missing)?;
            Ok(open(&bytes)?)
        };
        loading
            .await
            .map_err(|cause: Cause| failure(&address, cause))
    }

    /// The names of the instance's values Secrets.
    pub async fn list_values(&self) -> Result<Vec<String>, kitbag_client::Error> {
        let collection = self.address(PREFIX).collection();
        let selector = format!("{LABEL},{INSTANCE}={}", self.instance);
        let found = self.client.select_metadata(&collection, &selector).await?;
        let names = found.into_iter().filter_map(|meta| meta.name);
        Ok(names.filter(|name| self.is_values_secret(name)).collect())
    }

    pub async fn delete_values(&self, name: &str) -> Result<(), Error> {
        let address = Address::core("Secret", self.namespace, name);
        let deleted = self.client.delete(&address.path(), &json!({})).await;
        deleted
            .map(drop)
            .map_err(|error| failure(&address, error.into()))
    }

    /// Whether a render of the instance with these values has a revision's `settings`. It has not
    /// if `configFrom` cannot be read.
    pub async fn gives_settings(
        &self,
        instance: &BundleInstance,
        values: &StoredValues,
        settings: Hash,
    ) -> bool {
        let mut spec = instance.spec.clone();
        values.put_inline(&mut spec);
        let merged = config::merged(&spec, self.client, self).await;
        merged.is_ok_and(|config| select::settings(instance, &config.text) == settings)
    }

    fn is_values_secret(&self, name: &str) -> bool {
        name.rsplit_once('.').is_some_and(|(_, suffix)| {
            suffix.starts_with(PREFIX) && self.address(suffix).id.name == name
        })
    }
}
