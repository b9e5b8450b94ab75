//! Creates an object, and the install namespace when that is missing.

use kitbag_client::{Client, Result};
use kitbag_plan::object::metadata::MADE_FOR;
use kitbag_plan::{Address, Desired, Object};
use serde_json::{Value, json};

use crate::engine::Engine;

impl Engine<'_> {
    /// Adds the owner labels and annotations to `body`, and creates it.
    pub(crate) async fn create(&self, object: &Desired, mut body: Value) -> Result<Object> {
        let has_reference = self.deletion.wants_owner_reference(object, None);
        self.owner_metadata.put_on(&mut body, has_reference);
        let (id, collection) = (object.id(), object.address.collection());
        let reply = match self.writer.create(&collection, &body).await {
            Err(error) if error.is_missing_namespace() && id.namespace == self.namespace => {
                match self.create_namespace().await {
                    Err(failure) if failure.is_outage("") => return Err(failure),
                    created => created.map_err(|_| error)?,
                }
                self.writer.create(&collection, &body).await?
            }
            reply => reply?,
        };
        self.note_warnings(id, &reply);
        reply.parse()
    }

    /// Creates the install namespace if it is missing. It is in no inventory, so nothing deletes
    /// it.
    pub(crate) async fn create_namespace(&self) -> Result<()> {
        let annotations = json!({MADE_FOR: self.owner()});
        ensure_namespace(self.client(), &self.writer, self.namespace, annotations).await
    }
}

/// Creates a Namespace if it is missing. Only then does the writer need a right to Namespaces.
pub async fn ensure_namespace(
    reader: &Client,
    writer: &Client,
    name: &str,
    annotations: Value,
) -> Result<()> {
    let address = Address::core("Namespace", "", name);
    if reader.get(&address.path()).await?.is_some() {
        return Ok(());
    }
    let metadata = json!({"name": name, "annotations": annotations});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    match writer.create(&address.collection(), &namespace).await {
        Err(error) if !error.is_race() => Err(error),
        _ => Ok(()),
    }
}
