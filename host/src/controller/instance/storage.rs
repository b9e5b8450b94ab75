//! An instance's record and revisions, as gzipped JSON in Secrets of the system namespace.
//!
//! The Secrets have no ownerReference: a foreground deletion would remove them before the
//! finalizer could read them.

use std::io::Read;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::bufread::{GzDecoder, GzEncoder};
use k8s_openapi::api::core::v1::Secret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::record::{Record, Revision};
use crate::apply::{self, Address, Client, Head, Plan};
use crate::digest::Digest;

const FORMAT: u32 = 1;
/// A Secret holds 1 MiB.
const PART: usize = 1_000_000;
const KEY: &str = "json.gz";
const INSTANCE: &str = "core.rukpak.io/instance";
const REVISION: &str = "core.rukpak.io/revision";

#[derive(Debug, thiserror::Error)]
#[error("the Secret {secret}: {cause}")]
pub struct Error {
    secret: String,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Request(#[from] apply::Error),
    #[error("it is missing")]
    Missing,
    /// Has no detail, which could quote the content.
    #[error("it is damaged")]
    Damaged,
    #[error("it has format {0}, and this kitbag reads up to {FORMAT}; run a newer kitbag")]
    Newer(u32),
}

/// What a render gave.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Content {
    pub plan: Plan,
    pub notes: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    content: T,
}

/// The record as the cluster has it.
#[derive(Clone, Default)]
pub struct Saved {
    resource_version: Option<String>,
    digest: Option<Digest>,
}

pub struct Storage<'a> {
    pub client: &'a Client,
    pub namespace: &'a str,
    pub instance: String,
}

fn wrap(content: &impl Serialize) -> Result<Vec<u8>, Cause> {
    serde_json::to_vec(&Envelope {
        format: FORMAT,
        content,
    })
    .map_err(|_| Cause::Damaged)
}

fn compress(json: &[u8]) -> Result<Vec<u8>, Cause> {
    let mut bytes = Vec::new();
    GzEncoder::new(json, Compression::new(3))
        .read_to_end(&mut bytes)
        .map_err(|_| Cause::Damaged)?;
    Ok(bytes)
}

fn open<T: DeserializeOwned>(compressed: &[u8]) -> Result<T, Cause> {
    let mut json = Vec::new();
    GzDecoder::new(compressed)
        .read_to_end(&mut json)
        .map_err(|_| Cause::Damaged)?;
    parse(&json)
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Cause> {
    let envelope: Envelope<&serde_json::value::RawValue> =
        serde_json::from_slice(json).map_err(|_| Cause::Damaged)?;
    if envelope.format > FORMAT {
        return Err(Cause::Newer(envelope.format));
    }
    serde_json::from_str(envelope.content.get()).map_err(|_| Cause::Damaged)
}

impl Storage<'_> {
    /// The suffix has no dot, so the Secrets of two instances cannot share a name.
    fn address(&self, suffix: &str) -> Address {
        Address::core(
            "Secret",
            self.namespace,
            &format!("kitbag.{}.{suffix}", self.instance),
        )
    }

    fn part(&self, number: u32, index: usize) -> Address {
        self.address(&format!("revision-{number}-{index}"))
    }

    pub fn missing_record(&self) -> Error {
        failure(&self.address("record"), Cause::Missing)
    }

    pub async fn load_record(&self) -> Result<Option<(Record, Saved)>, Error> {
        let address = self.address("record");
        let loading = async {
            let Some((bytes, resource_version)) = self.read(&address).await? else {
                return Ok(None);
            };
            let record = open(&bytes)?;
            let digest = Some(Digest::of(&wrap(&record)?));
            Ok(Some((
                record,
                Saved {
                    resource_version,
                    digest,
                },
            )))
        };
        loading
            .await
            .map_err(|cause: Cause| failure(&address, cause))
    }

    /// Writes nothing if the record is as it was saved, and fails if another has written since.
    pub async fn save_record(&self, record: &Record, saved: &mut Saved) -> Result<(), Error> {
        let address = self.address("record");
        let saving = async {
            let json = wrap(record)?;
            let digest = Some(Digest::of(&json));
            if digest == saved.digest {
                return Ok(());
            }
            let mut secret = self.secret(&address, "record", &compress(&json)?);
            let mut reply = None;
            if let Some(version) = &saved.resource_version {
                let mut replacement = secret.clone();
                replacement["metadata"]["resourceVersion"] = version.as_str().into();
                reply = Some(self.client.replace(&address.path(), &replacement).await);
            }
            let reply = match reply
                .filter(|reply| !matches!(reply, Err(error) if error.code() == Some(404)))
            {
                Some(reply) => reply?,
                None => {
                    self.client
                        .create(&address.collection(), &secret.take())
                        .await?
                }
            };
            *saved = Saved {
                resource_version: reply.parse::<Head>()?.metadata.resource_version,
                digest,
            };
            Ok(())
        };
        saving
            .await
            .map_err(|cause: Cause| failure(&address, cause))
    }

    /// Returns the number of parts. Parts that a crash left under this number are overwritten.
    pub async fn store_revision(&self, number: u32, content: &Content) -> Result<usize, Error> {
        let bytes = wrap(content).and_then(|json| compress(&json));
        let bytes = bytes.map_err(|cause| failure(&self.part(number, 0), cause))?;
        for (index, part) in bytes.chunks(PART).enumerate() {
            let address = self.part(number, index);
            let mut secret = self.secret(&address, "revision", part);
            secret["metadata"]["labels"][REVISION] = number.to_string().into();
            match self.client.create(&address.collection(), &secret).await {
                Err(error) if error.is_race() => {
                    self.client.replace(&address.path(), &secret).await
                }
                result => result,
            }
            .map_err(|error| failure(&address, error.into()))?;
        }
        Ok(bytes.len().div_ceil(PART))
    }

    pub async fn load_revision(&self, revision: &Revision) -> Result<Content, Error> {
        let mut bytes = Vec::new();
        for index in 0..revision.parts {
            let address = self.part(revision.number, index);
            let part = self
                .read(&address)
                .await
                .and_then(|part| part.ok_or(Cause::Missing));
            bytes.extend(part.map_err(|cause| failure(&address, cause))?.0);
        }
        open(&bytes).map_err(|cause| failure(&self.part(revision.number, 0), cause))
    }

    pub async fn delete_revision(&self, number: u32) -> Result<(), Error> {
        self.delete(&self.part(number, 0), &format!(",{REVISION}={number}"))
            .await
    }

    pub async fn delete_all(&self) -> Result<(), Error> {
        self.delete(&self.address("record"), "").await
    }

    async fn delete(&self, example: &Address, narrowing: &str) -> Result<(), Error> {
        let selector = format!("{INSTANCE}={}{narrowing}", self.instance);
        let deleted = self
            .client
            .delete_labelled(&example.collection(), &selector)
            .await;
        deleted.map_err(|error| failure(example, error.into()))
    }

    async fn read(&self, address: &Address) -> Result<Option<(Vec<u8>, Option<String>)>, Cause> {
        let Some(reply) = self.client.get(&address.path()).await? else {
            return Ok(None);
        };
        let secret: Secret = reply.parse()?;
        let bytes = secret
            .data
            .unwrap_or_default()
            .remove(KEY)
            .ok_or(Cause::Damaged)?;
        Ok(Some((bytes.0, secret.metadata.resource_version)))
    }

    fn secret(&self, address: &Address, kind: &str, bytes: &[u8]) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": address.id.name, "labels": {INSTANCE: self.instance}},
            "type": format!("core.rukpak.io/{kind}"),
            "data": {KEY: BASE64_STANDARD.encode(bytes)},
        })
    }
}

fn failure(address: &Address, cause: Cause) -> Error {
    Error {
        secret: format!("{}/{}", address.id.namespace, address.id.name),
        cause,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `written` has all of `sample`. Later releases may add fields.
    fn keeps(written: &Value, sample: &Value) -> bool {
        match (written, sample) {
            (_, Value::Object(map)) => map.iter().all(|(key, value)| keeps(&written[key], value)),
            (Value::Array(written), Value::Array(sample)) => {
                written.len() == sample.len()
                    && written.iter().zip(sample).all(|(a, b)| keeps(a, b))
            }
            _ => written == sample,
        }
    }

    fn opens_whole<T: Serialize + DeserializeOwned>(sample: &[u8]) -> bool {
        let opened: T = open(&compress(sample).unwrap()).unwrap();
        let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap()["content"].take();
        keeps(&json(&wrap(&opened).unwrap()), &json(sample))
    }

    #[test]
    fn format_1_opens_whole() {
        assert!(opens_whole::<Record>(include_bytes!(
            "formats/record-1.json"
        )));
        assert!(opens_whole::<Content>(include_bytes!(
            "formats/revision-1.json"
        )));
    }

    #[test]
    fn a_newer_format_is_told_from_damage() {
        let newer = compress(br#"{"format": 2, "content": "other"}"#).unwrap();
        assert!(matches!(open::<Record>(&newer), Err(Cause::Newer(2))));
        assert!(matches!(
            open::<Record>(&newer[..newer.len() - 1]),
            Err(Cause::Damaged)
        ));
    }
}
