//! Writes over an object that exists. Each write fails if the object has changed since it was read.

use kitbag_client::Result;
use kitbag_plan::managed_fields::{WriteReason, null_dropped, take_over};
use kitbag_plan::object::metadata::{MADE_FOR, annotation, owners};
use kitbag_plan::ownership::without_controller;
use kitbag_plan::{Action, Desired, Object};
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::engine::Engine;

/// Repeats the annotation with which kitbag created an install namespace, which an apply would
/// drop.
pub(crate) fn keep_made_for(body: &mut Value, live: &ObjectMeta) {
    if let Some(owner) = annotation(live, MADE_FOR) {
        body["metadata"]["annotations"][MADE_FOR] = owner.into();
    }
}

impl Engine<'_> {
    /// Applies `body`, which already has the owner metadata and lacks the fields that stay with
    /// others. A create-only object gets the owner metadata alone.
    pub(super) async fn patch(
        &self,
        object: &Desired,
        meta: &ObjectMeta,
        mut body: Value,
        reason: WriteReason,
    ) -> Result<(Action, Object)> {
        let (before, after) = if object.create_only {
            let has_reference = self.deletion.wants_owner_reference(object, Some(meta));
            let patch = self
                .owner_metadata
                .patch(object.body(), meta, has_reference);
            let reply = self.writer.merge(&object.address.path(), &patch).await?;
            (meta.resource_version.clone(), reply.parse()?)
        } else {
            keep_made_for(&mut body, meta);
            let (before, mut after) = self.apply(object, meta, &body, reason).await?;
            // If the object had no `managedFields`, its old fields get a manager only with the
            // first apply, and a second one takes them over.
            if reason == WriteReason::Adoption
                && take_over(&after.metadata, &object.address, &body, reason).is_some()
            {
                (_, after) = self.apply(object, &after.metadata, &body, reason).await?;
            }
            (before, after)
        };
        let action = match reason {
            WriteReason::Adoption => Action::Adopted,
            _ if after.metadata.resource_version == before => Action::Unchanged,
            _ => Action::Configured,
        };
        Ok((action, after))
    }

    /// Returns the resource version that was written over, and the result.
    async fn apply(
        &self,
        object: &Desired,
        meta: &ObjectMeta,
        body: &Value,
        reason: WriteReason,
    ) -> Result<(Option<String>, Object)> {
        let (address, mut meta) = (&object.address, meta.clone());
        // An apply can neither take fields that it does not send nor remove another controller's
        // ownerReference, so a merge patch does both first.
        let mut patch = Value::Null;
        if let Some(entries) = take_over(&meta, address, body, reason) {
            patch["managedFields"] = json!(entries);
        }
        if owners(&meta)
            .any(|it| it.controller == Some(true) && it.uid != self.owner_metadata.owner.uid)
        {
            // A dry run comes first, so that an adoption that cannot succeed leaves the old owner.
            let mut unowned = body.clone();
            unowned["metadata"]["ownerReferences"] = json!([]);
            match self.writer.dry_run().apply(address, &unowned).await {
                Err(error) if error.is_immutable() => return Err(error),
                _ => patch["ownerReferences"] = json!(without_controller(&meta)),
            }
        }
        if !patch.is_null() {
            let reply = self.writer.merge_metadata(address, &meta, patch).await?;
            meta = reply.metadata()?;
        }

        let mut body = body.clone();
        body["metadata"]["resourceVersion"] = json!(meta.resource_version);
        // Without the uid, an apply would recreate an object that has just been deleted.
        body["metadata"]["uid"] = json!(meta.uid);
        let reply = match self.writer.apply(address, &body).await {
            // An apply refuses a port that is listed under two names, as some charts need. A merge
            // patch accepts it, because it replaces whole lists.
            Err(error) if error.is_repeated_key() => {
                null_dropped(&mut body, &meta);
                self.writer.merge(&address.path(), &body).await?
            }
            reply => reply?,
        };
        self.note_warnings(object.id(), &reply);
        Ok((meta.resource_version, reply.parse()?))
    }
}
