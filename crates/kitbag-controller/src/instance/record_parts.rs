//! The part of a record that does not fit its Secret.
//!
//! While the objects of two large revisions are in the inventory, a record can pass the size of a
//! Secret. Its rest is then stored first, in Secrets that are named by their content. The write of
//! the record's own Secret, which names them, therefore still changes the whole record at once.

use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};

use super::storage::{Cause, KEY, PART, Storage};
use kitbag_plan::Address;
use kitbag_types::Digest;

/// The key of the record's Secret that holds a [`Rest`] as JSON.
pub const REST_KEY: &str = "rest.json";
const LABEL: &str = "core.rukpak.io/record-rest";

/// This is part of the stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Rest {
    id: String,
    parts: usize,
}

/// A record's bytes, the version of its Secret, and where its rest lies.
type Whole = (Vec<u8>, Option<String>, Option<Rest>);

impl Storage<'_> {
    fn rest_part(&self, rest: &Rest, index: usize) -> Address {
        self.address(&format!("record-{}-{index}", rest.id))
    }

    pub(super) async fn store_rest(&self, bytes: &[u8]) -> Result<Option<Rest>, Cause> {
        if bytes.is_empty() {
            return Ok(None);
        }
        let rest = Rest {
            id: Digest::of(bytes).hex()[..16].into(),
            parts: bytes.len().div_ceil(PART),
        };
        for (index, part) in bytes.chunks(PART).enumerate() {
            let address = self.rest_part(&rest, index);
            let mut secret = self.secret(&address, "record", part);
            secret["metadata"]["labels"][LABEL] = rest.id.as_str().into();
            match self.client.create(&address.collection(), &secret).await {
                Err(error) if !error.is_race() => return Err(error.into()),
                _ => {}
            }
        }
        Ok(Some(rest))
    }

    pub(super) async fn delete_rest(&self, rest: &Rest) -> Result<(), Cause> {
        let (example, narrowing) = (self.rest_part(rest, 0), format!(",{LABEL}={}", rest.id));
        let deleted = self.delete(&example, &narrowing).await;
        deleted.map_err(|error| error.cause)
    }

    pub(super) async fn read_whole(&self, address: &Address) -> Result<Option<Whole>, Cause> {
        let mut failed_at = None;
        'record: loop {
            let Some(reply) = self.client.get(&address.path()).await? else {
                return Ok(None);
            };
            let secret: Secret = reply.parse()?;
            let (mut data, version) = (
                secret.data.unwrap_or_default(),
                secret.metadata.resource_version,
            );
            let mut bytes = data.remove(KEY).ok_or(Cause::Damaged)?.0;
            let Some(rest) = data.get(REST_KEY) else {
                return Ok(Some((bytes, version, None)));
            };
            let rest: Rest = serde_json::from_slice(&rest.0).map_err(|_| Cause::Damaged)?;
            for index in 0..rest.parts {
                match self.read(&self.rest_part(&rest, index)).await? {
                    Some((part, _)) => bytes.extend(part),
                    // The controller may have saved a newer record, and deleted this one's rest.
                    None if failed_at.replace(version.clone()) != Some(version.clone()) => {
                        continue 'record;
                    }
                    None => return Err(Cause::Damaged),
                }
            }
            return Ok(Some((bytes, version, Some(rest))));
        }
    }
}
