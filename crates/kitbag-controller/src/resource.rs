//! Reads and writes objects of kitbag's own kinds, which are all cluster-scoped.

use std::sync::Arc;

use kube::runtime::reflector::{ObjectRef, Store};
use serde::de::DeserializeOwned;
use serde_json::Value;

use kitbag_client::{Client, Error};
pub use kitbag_instance::resource::{Kind, newest, path, set_status};

pub fn get<K: Kind>(store: &Store<K>, name: &str) -> Option<Arc<K>> {
    store.get(&ObjectRef::new(name))
}

pub async fn read<T: DeserializeOwned>(client: &Client, path: &str) -> Result<Option<T>, Error> {
    let reply = client.get(path).await?;
    reply.map(|reply| reply.parse()).transpose()
}

pub async fn create<K: Kind>(client: &Client, object: &Value) -> Result<Arc<K>, Error> {
    client
        .create(&K::url_path(&(), None), object)
        .await?
        .parse()
}
