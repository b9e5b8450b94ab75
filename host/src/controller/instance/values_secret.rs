//! The values that `kitbag install` is given. They may hold passwords, so they are kept in a Secret
//! of the system namespace, which the instance's spec names.
//!
//! A Secret is never changed. Other values get another Secret, so that one write of the spec
//! changes the Bundle and the values together.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::encoding::{compress, open, wrap};
use super::storage::{Cause, Error, Storage, failure};
use crate::apply::Address;

/// The label that sets these Secrets apart from the instance's others. It holds the name's suffix.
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

impl Storage<'_> {
    /// A Secret with a new name, which tells nothing of the values.
    pub fn values_secret(&self, values: &StoredValues) -> Result<Value, Error> {
        let random = getrandom::u64().expect("the system has random numbers");
        let suffix = format!("{PREFIX}{random:016x}");
        let address = self.address(&suffix);
        let bytes = wrap(values).and_then(|json| compress(&json));
        let bytes = bytes.map_err(|fault| failure(&address, fault.into()))?;
        let mut secret = self.secret(&address, "values", &bytes);
        secret["metadata"]["namespace"] = self.namespace.into();
        secret["metadata"]["labels"][LABEL] = suffix.into();
        secret["immutable"] = json!(true);
        Ok(secret)
    }

    /// Creates a Secret that [`Self::values_secret`] has made.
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
            self.values_suffix(name).ok_or(Cause::Missing)?;
            let (bytes, _) = self.read(&address).await?.ok_or(Cause::Missing)?;
            Ok(open(&bytes)?)
        };
        loading
            .await
            .map_err(|cause: Cause| failure(&address, cause))
    }

    /// Deletes the instance's values Secrets, but for those with these names.
    pub async fn delete_values_except(&self, names: &[&str]) -> Result<(), Error> {
        let suffixes = names.iter().filter_map(|name| self.values_suffix(name));
        let spared: String = suffixes.flat_map(|it| [",", LABEL, "!=", it]).collect();
        self.delete(&self.address(PREFIX), &format!(",{LABEL}{spared}"))
            .await
    }

    fn values_suffix<'n>(&self, name: &'n str) -> Option<&'n str> {
        let (_, suffix) = name.rsplit_once('.')?;
        (suffix.starts_with(PREFIX) && self.address(suffix).id.name == name).then_some(suffix)
    }
}
