//! An instance's record and revisions, as gzipped JSON in Secrets of the system namespace.
//!
//! The Secrets have no ownerReference: a foreground deletion would remove them before the
//! finalizer could read them.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

pub use super::encoding::Content;
use super::encoding::{FORMAT, Fault, compress, open, wrap};
use super::record::{Record, Revision};
use super::record_parts::{REST_KEY, Rest};
use kitbag_client::{Client, MetadataOnly};
use kitbag_plan::Address;
use kitbag_types::Digest;

/// A Secret holds 1 MiB.
pub(super) const PART: usize = 1_000_000;
pub(super) const KEY: &str = "json.gz";
pub(super) const INSTANCE: &str = "core.rukpak.io/instance";
const REVISION: &str = "core.rukpak.io/revision";

#[derive(Debug, thiserror::Error)]
#[error("the Secret {secret}: {cause}")]
pub struct Error {
    secret: String,
    pub cause: Cause,
}

impl Error {
    /// Whether what was stored cannot be had again.
    pub fn is_loss(&self) -> bool {
        matches!(self.cause, Cause::Missing | Cause::Damaged)
    }

    pub fn is_transient(&self) -> bool {
        matches!(&self.cause, Cause::Request(error) if error.is_transient())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Request(#[from] kitbag_client::Error),
    #[error("it is missing")]
    Missing,
    /// Has no detail, which could quote the content.
    #[error("it is damaged")]
    Damaged,
    #[error("it has format {0}, and this kitbag reads up to {FORMAT}; run a newer kitbag")]
    Newer(u32),
}

impl From<Fault> for Cause {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Damaged => Self::Damaged,
            Fault::Newer(format) => Self::Newer(format),
        }
    }
}

/// The record as the cluster has it.
#[derive(Clone, Default)]
pub struct Saved {
    resource_version: Option<String>,
    digest: Option<Digest>,
    rest: Option<Rest>,
}

pub struct Storage<'a> {
    pub client: &'a Client,
    pub namespace: &'a str,
    pub instance: String,
}

impl Storage<'_> {
    /// The suffix has no dot, so the Secrets of two instances cannot share a name.
    pub(super) fn address(&self, suffix: &str) -> Address {
        Address::core(
            "Secret",
            self.namespace,
            &format!("kitbag.{}.{suffix}", self.instance),
        )
    }

    fn part(&self, number: u32, index: usize) -> Address {
        self.address(&format!("revision-{number}-{index}"))
    }

    pub fn record_id(&self) -> kitbag_plan::ObjectId {
        self.address("record").id
    }

    pub fn missing_record(&self) -> Error {
        failure(&self.address("record"), Cause::Missing)
    }

    pub async fn load_record(&self) -> Result<Option<(Record, Saved)>, Error> {
        let address = self.address("record");
        let loading = async {
            let Some((bytes, resource_version, rest)) = self.read_whole(&address).await? else {
                return Ok(None);
            };
            let record = open(&bytes)?;
            let digest = Some(Digest::of(&wrap(&record)?));
            Ok(Some((
                record,
                Saved {
                    resource_version,
                    digest,
                    rest,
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
            let bytes = compress(&json)?;
            let (first, others) = bytes.split_at(bytes.len().min(PART));
            let mut secret = self.secret(&address, "record", first);
            let rest = self.store_rest(others).await?;
            if let Some(rest) = &rest {
                secret["data"][REST_KEY] = BASE64_STANDARD.encode(json!(rest).to_string()).into();
            }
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
            let now = Saved {
                resource_version: reply.parse::<MetadataOnly>()?.metadata.resource_version,
                digest,
                rest,
            };
            if let Some(former) = std::mem::replace(saved, now).rest
                && saved.rest.as_ref() != Some(&former)
            {
                self.delete_rest(&former).await?;
            }
            Ok(())
        };
        saving
            .await
            .map_err(|cause: Cause| failure(&address, cause))
    }

    /// Saves a record in place of one that is missing or damaged.
    pub(super) async fn overwrite_record(&self, record: &Record) -> Result<Saved, Error> {
        let (address, mut saved) = (self.address("record"), Saved::default());
        let reply = self.client.get(&address.path()).await;
        let head =
            reply.and_then(|reply| reply.map(|reply| reply.parse::<MetadataOnly>()).transpose());
        let head = head.map_err(|error| failure(&address, error.into()))?;
        saved.resource_version = head.and_then(|head| head.metadata.resource_version);
        self.save_record(record, &mut saved).await?;
        Ok(saved)
    }

    /// Stores the record's next revision, and returns the number of its parts.
    pub async fn store_revision(
        &self,
        content: &Content,
        record: &mut Record,
        saved: &mut Saved,
    ) -> Result<usize, Error> {
        let number = record.next_number();
        let bytes = wrap(content).and_then(|json| compress(&json));
        let bytes = bytes.map_err(|fault| failure(&self.part(number, 0), fault.into()))?;
        for (index, part) in bytes.chunks(PART).enumerate() {
            let address = self.part(number, index);
            let failed = |error: kitbag_client::Error| failure(&address, error.into());
            let mut secret = self.secret(&address, "revision", part);
            secret["metadata"]["labels"][REVISION] = number.to_string().into();
            match self.client.create(&address.collection(), &secret).await {
                Err(error) if error.is_race() => {}
                created => {
                    created.map_err(failed)?;
                    continue;
                }
            }
            // A crash left it, or another controller is storing its own render. That one cannot go
            // on once the record has changed, and if it has gone on already, then we cannot.
            let other = self.client.get(&address.path()).await.map_err(failed)?;
            let other = other.map(|other| other.parse::<MetadataOnly>()).transpose();
            let version = (other.map_err(failed)?).map(|other| other.metadata.resource_version);
            secret["metadata"]["resourceVersion"] = json!(version);
            record.runs += 1;
            self.save_record(record, saved).await?;
            let replaced = self.client.replace(&address.path(), &secret).await;
            replaced.map_err(failed)?;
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
        open(&bytes).map_err(|fault| failure(&self.part(revision.number, 0), fault.into()))
    }

    pub async fn delete_revision(&self, number: u32) -> Result<(), Error> {
        self.delete(&self.part(number, 0), &format!(",{REVISION}={number}"))
            .await
    }

    pub async fn delete_all(&self) -> Result<(), Error> {
        self.delete(&self.address("record"), "").await
    }

    pub(super) async fn delete(&self, example: &Address, narrowing: &str) -> Result<(), Error> {
        let selector = format!("{INSTANCE}={}{narrowing}", self.instance);
        let deleted = self
            .client
            .delete_labelled(&example.collection(), &selector)
            .await;
        deleted.map_err(|error| failure(example, error.into()))
    }

    pub(super) async fn read(
        &self,
        address: &Address,
    ) -> Result<Option<(Vec<u8>, Option<String>)>, Cause> {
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

    pub(super) fn secret(&self, address: &Address, kind: &str, bytes: &[u8]) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": address.id.name, "labels": {INSTANCE: self.instance}},
            "type": format!("core.rukpak.io/{kind}"),
            "data": {KEY: BASE64_STANDARD.encode(bytes)},
        })
    }
}

pub(super) fn failure(address: &Address, cause: Cause) -> Error {
    Error {
        secret: format!("{}/{}", address.id.namespace, address.id.name),
        cause,
    }
}
