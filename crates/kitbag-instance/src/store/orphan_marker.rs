//! An empty Secret that shows whether its owner was deleted with `--cascade=orphan`.
//!
//! A controller that was down for the deletion learns that from dependents that have lost their
//! ownerReference. An instance that may have no other dependent, such as a database's, gets this one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kitbag_plan::Address;
use serde_json::json;

use super::secrets::{Error, Storage, failure, secret};

impl Storage<'_> {
    /// The name has the uid, because the marker of an earlier owner says nothing about this one.
    fn marker(&self, uid: &str) -> Address {
        self.address(&format!("witness-{uid:.8}"))
    }

    /// A marker that exists is left alone, because the garbage collector may just have orphaned it.
    pub async fn store_orphan_marker(&self, owner: &OwnerReference) -> Result<(), Error> {
        let address = self.marker(&owner.uid);
        let mut secret = secret(&self.instance, &address, "witness", &[]);
        secret["metadata"]["ownerReferences"] = json!([owner]);
        let created = self.create(&address, &secret).await;
        created.map(drop).map_err(|cause| failure(&address, cause))
    }

    pub async fn is_marker_orphaned(&self, uid: &str) -> Result<bool, Error> {
        let address = self.marker(uid);
        let found = self.client.get_metadata(&address.path()).await;
        let found = found.map_err(|error| failure(&address, error))?;
        Ok(found.is_some_and(|meta| meta.owner_references.is_none()))
    }
}
