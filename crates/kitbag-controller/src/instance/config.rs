//! The config that a plugin gets: `configFrom` in order, the values Secret, and then `config`.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::problem::Problem;
use super::reconcile::Reconcile;
use super::storage::Storage;
use crate::interests::Topic;
use kitbag_api::{ConfigSource, InstanceSpec, Reason};
use kitbag_client::Client;
use kitbag_plan::{Address, SecretValues};

#[derive(Clone)]
pub struct Config {
    /// A JSON object.
    pub text: String,
    /// Those of its values that came from a Secret.
    pub secret_values: Arc<SecretValues>,
}

/// Of one source: the kind, the name and the key.
fn parts(source: &ConfigSource) -> Option<(&'static str, &str, &str)> {
    let secret = source
        .secret_ref
        .as_ref()
        .map(|reference| ("Secret", reference));
    let (kind, reference) = secret.or(source
        .config_map_ref
        .as_ref()
        .map(|reference| ("ConfigMap", reference)))?;
    Some((kind, &reference.name, &reference.key))
}

impl Reconcile<'_> {
    /// Its sources are read again only when they or the spec change.
    pub(super) async fn config(&mut self, reader: &Client) -> Result<Config, Problem> {
        let (spec, generation) = (&self.instance.spec, self.instance.metadata.generation);
        let sources: Vec<_> = spec.config_from.iter().filter_map(parts).collect();
        let mut unchanged = true;
        for (kind, name, _) in &sources {
            let topic = Topic::Config {
                kind: (*kind).into(),
                namespace: spec.install_namespace.clone(),
                name: (*name).into(),
            };
            self.context.reads_config.send_replace(true);
            unchanged &= self.context.interests.state(topic, &self.name);
        }
        if let Some((read_at, config)) = self.memory.config.take()
            && unchanged
            && read_at == generation
        {
            return Ok(self.memory.config.insert((generation, config)).1.clone());
        }

        let is_late = |since: Instant| since.elapsed() >= spec.timeout();
        let config = match merged(spec, reader, &self.storage()).await {
            Err(problem) if self.memory.retrying_since.is_some_and(is_late) => {
                Err(Problem::failure(Reason::RenderFailed, problem.message))
            }
            config => config,
        };
        let config = config.inspect_err(|_| self.retry())?;
        Ok(self.memory.config.insert((generation, config)).1.clone())
    }
}

/// From sources that are read now.
pub async fn merged(
    spec: &InstanceSpec,
    reader: &Client,
    storage: &Storage<'_>,
) -> Result<Config, Problem> {
    let (mut config, mut secret_values) = (json!({}), SecretValues::default());
    for (kind, name, key) in spec.config_from.iter().filter_map(parts) {
        let address = Address::core(kind, &spec.install_namespace, name);
        let about = |why: &dyn Display| format!("configFrom {}: {why}", address.id);
        let reply = reader.get(&address.path()).await;
        let object = reply.and_then(|reply| reply.map(|reply| reply.parse()).transpose());
        let object = object.map_err(|error| match error.is_transient() {
            true => Problem::waiting(Reason::Progressing, about(&error)),
            false => Problem::failure(Reason::RenderFailed, about(&error)),
        })?;
        let found = values_in(object, &address, key);
        let found = found.map_err(|why| Problem::failure(Reason::RenderFailed, about(&why)))?;
        if address.id.is_secret() {
            secret_values.add_config(&found);
        }
        kitbag_values::merge(&mut config, found);
    }
    let mut integers = spec.config_integers.clone();
    if let Some(name) = &spec.values_secret_name {
        let stored = storage.load_values(name).await;
        let stored = stored.map_err(|error| match error.is_transient() {
            true => Problem::waiting(Reason::Progressing, error),
            false => Problem::failure(Reason::RenderFailed, format!("valuesSecretName: {error}")),
        })?;
        secret_values.add_config(&stored.config);
        kitbag_values::merge(&mut config, stored.config);
        // A number that `config` replaces has the type that `configIntegers` gives it.
        let is_replaced = |pointer: &String| {
            (spec.config.as_ref()).is_some_and(|inline| inline.pointer(pointer).is_some())
        };
        integers.extend(stored.integers.into_iter().filter(|it| !is_replaced(it)));
    }
    if let Some(inline) = &spec.config {
        kitbag_values::merge(&mut config, inline.clone());
    }
    Ok(Config {
        text: kitbag_values::Config::from_parts(config, &integers).to_json(),
        secret_values: secret_values.into(),
    })
}

fn values_in(object: Option<Value>, address: &Address, key: &str) -> Result<Value, String> {
    let object = object.ok_or("not found")?;
    let bytes = match (
        object["data"][key].as_str(),
        object["binaryData"][key].as_str(),
    ) {
        (Some(text), _) if !address.id.is_secret() => text.into(),
        (Some(encoded), _) | (_, Some(encoded)) => {
            BASE64_STANDARD.decode(encoded).unwrap_or_default()
        }
        (None, None) => return Err(format!("it has no key {key:?}")),
    };
    kitbag_values::parse(&bytes).map_err(|error| format!("{key}: {error}"))
}
