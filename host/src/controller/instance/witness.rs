//! An empty Secret that shows whether an instance was deleted with `--cascade=orphan`.
//!
//! A controller that was down for the deletion learns that from objects that have lost their
//! ownerReference. An installation whose objects have none, such as a database's, gets this one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use super::storage::{Error, Storage, failure};

const WITNESS: &str = "witness";

impl Storage<'_> {
    pub(super) async fn store_witness(&self, owner: &OwnerReference) -> Result<(), Error> {
        let address = self.address(WITNESS);
        let mut secret = self.secret(&address, WITNESS, &[]);
        secret["metadata"]["ownerReferences"] = json!([owner]);
        // One that exists is not tied again, since the garbage collector may just have cut it loose.
        match self.client.create(&address.collection(), &secret).await {
            Err(error) if !error.is_race() => Err(failure(&address, error.into())),
            _ => Ok(()),
        }
    }

    pub(super) async fn is_witness_loose(&self) -> Result<bool, Error> {
        let address = self.address(WITNESS);
        let found = self.client.get_metadata(&address.path()).await;
        let found = found.map_err(|error| failure(&address, error.into()))?;
        Ok(found.is_some_and(|meta| meta.owner_references.is_none()))
    }

    /// That of an earlier instance of the same name says nothing of this one.
    pub(super) async fn delete_witness(&self) -> Result<(), Error> {
        let address = self.address(WITNESS);
        let deleted = self.client.delete(&address.path(), &json!({})).await;
        deleted
            .map(drop)
            .map_err(|error| failure(&address, error.into()))
    }
}
