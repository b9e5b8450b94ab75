//! An empty Secret that shows whether its owner was deleted with `--cascade=orphan`.
//!
//! A controller that was down for the deletion learns that from dependents that have lost their
//! ownerReference. An owner that may have no other, such as a database's instance, gets this one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use super::storage::{Error, Storage, failure};
use kitbag_plan::Address;

impl Storage<'_> {
    /// The uid is in the name, since that of an earlier owner says nothing of this one.
    fn witness(&self, uid: &str) -> Address {
        self.address(&format!("witness-{uid:.8}"))
    }

    pub async fn store_witness(&self, owner: &OwnerReference) -> Result<(), Error> {
        let address = self.witness(&owner.uid);
        let mut secret = self.secret(&address, "witness", &[]);
        secret["metadata"]["ownerReferences"] = json!([owner]);
        // One that exists is not tied again, since the garbage collector may just have cut it loose.
        match self.client.create(&address.collection(), &secret).await {
            Err(error) if !error.is_race() => Err(failure(&address, error.into())),
            _ => Ok(()),
        }
    }

    pub async fn is_witness_loose(&self, uid: &str) -> Result<bool, Error> {
        let address = self.witness(uid);
        let found = self.client.get_metadata(&address.path()).await;
        let found = found.map_err(|error| failure(&address, error.into()))?;
        Ok(found.is_some_and(|meta| meta.owner_references.is_none()))
    }
}
