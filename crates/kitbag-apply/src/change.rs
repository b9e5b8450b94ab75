//! Writes over an object that exists. Each request fails if the object is no longer as it was read.

use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::engine::Engine;
use crate::replicas::Scaling;
use kitbag_client::client::{self, MetadataOnly};
use kitbag_plan::fields::{self, Occasion};
use kitbag_plan::inventory::{Action, Entry, Hash};
use kitbag_plan::live::{Live, Object};
use kitbag_plan::ownership::{MADE_FOR, annotation, without_controller};
use kitbag_plan::plan::Desired;
use kitbag_plan::scaler::Scaler;

/// An object as it was read.
pub struct Found<'a> {
    pub meta: &'a ObjectMeta,
    pub live: &'a Live,
    pub json: &'a Value,
}

impl Engine<'_> {
    /// What to apply over an object: its manifest, less the fields that stay with others. Also
    /// returns whether another manager has a field that does not stay.
    pub(super) async fn body_for(
        &self,
        object: &Desired,
        entry: &Entry,
        &Found { meta, live, json }: &Found<'_>,
        occasion: Occasion,
    ) -> (Value, bool) {
        if object.create_only {
            return (json!({}), false);
        }
        let mut body = object.body();
        if object.id().is_secret() {
            // What was filled in may exist nowhere else, so it stays until the bundle has a new value.
            fields::cede_keys(&mut body, meta, |key, value| {
                *value == "" || entry.data_at_hook.get(key) == Some(&Hash::of(value))
            });
        }
        let replicas = body["spec"]["replicas"].clone();
        let contested = fields::cede(&mut body, meta, &object.address, occasion);
        let scaling = self.scaling(object, entry, live, occasion).await;
        if let Some(spec) = body.get_mut("spec").and_then(Value::as_object_mut) {
            match scaling {
                Scaling::Reclaimed => drop(spec.insert("replicas".into(), replicas)),
                Scaling::Autoscaled if live.scaler == Some(Scaler::Unknown) => {
                    drop(spec.remove("replicas"))
                }
                _ => {}
            }
        }
        fields::keep_replicas(&mut body, json, meta, occasion);
        (body, contested)
    }

    /// `body` has its marks, and lacks the fields that stay with others.
    pub(super) async fn change(
        &self,
        object: &Desired,
        meta: &ObjectMeta,
        mut body: Value,
        occasion: Occasion,
    ) -> Result<(Action, Object), client::Error> {
        let (before, after) = if object.create_only {
            let patch = self
                .marks
                .patch(object.body(), meta, self.anchors_live(object, meta));
            let reply = self.writer.merge(&object.address.path(), &patch).await?;
            (meta.resource_version.clone(), reply.parse()?)
        } else {
            // We made it with this, so an apply without it would drop it.
            if let Some(owner) = annotation(meta, MADE_FOR) {
                body["metadata"]["annotations"][MADE_FOR] = owner.into();
            }
            let (before, mut after) = self.apply(object, meta, &body, occasion).await?;
            // The fields of an object that had no manager get one only with our first apply.
            if occasion == Occasion::Adoption
                && fields::take_over(&after.metadata, &object.address, &body, occasion).is_some()
            {
                (_, after) = self.apply(object, &after.metadata, &body, occasion).await?;
            }
            (before, after)
        };
        let action = match occasion {
            Occasion::Adoption => Action::Adopted,
            _ if after.metadata.resource_version == before => Action::Unchanged,
            _ => Action::Configured,
        };
        Ok((action, after))
    }

    /// Returns the version that was written over, and the result.
    async fn apply(
        &self,
        object: &Desired,
        meta: &ObjectMeta,
        body: &Value,
        occasion: Occasion,
    ) -> Result<(Option<String>, Object), client::Error> {
        let meta = self.prepare_apply(object, meta, body, occasion).await?;
        let mut body = body.clone();
        body["metadata"]["resourceVersion"] = json!(meta.resource_version);
        // Without it, an apply would create an object that was deleted a moment ago.
        body["metadata"]["uid"] = json!(meta.uid);
        let reply = match self.writer.apply(&object.address, &body).await {
            // Charts give one port two names, and Services use both. A create takes that, and so
            // does a merge patch, which replaces lists whole.
            Err(error) if error.is_repeated_key() => {
                fields::null_dropped(&mut body, &meta);
                self.writer.merge(&object.address.path(), &body).await?
            }
            reply => reply?,
        };
        self.note_warnings(object.id(), &reply);
        Ok((meta.resource_version, reply.parse()?))
    }

    /// Does what an apply cannot: hands us others' fields, and unseats a controller.
    async fn prepare_apply(
        &self,
        object: &Desired,
        meta: &ObjectMeta,
        body: &Value,
        occasion: Occasion,
    ) -> Result<ObjectMeta, client::Error> {
        let mut patch = serde_json::Map::new();
        if let Some(entries) = fields::take_over(meta, &object.address, body, occasion) {
            patch.insert("managedFields".into(), json!(entries));
        }
        let mut references = meta.owner_references.iter().flatten();
        if references.any(|reference| {
            reference.controller == Some(true) && reference.uid != self.marks.owner.uid
        }) {
            // A takeover that cannot succeed must not cost the object its owner.
            let mut unowned = body.clone();
            unowned["metadata"]["ownerReferences"] = json!([]);
            match self.writer.dry_run().apply(&object.address, &unowned).await {
                Err(error) if error.is_immutable() => return Err(error),
                _ => patch.insert("ownerReferences".into(), json!(without_controller(meta))),
            };
        }
        if patch.is_empty() {
            return Ok(meta.clone());
        }
        patch.insert("resourceVersion".into(), json!(meta.resource_version));
        let reply = self
            .writer
            .merge(&object.address.path(), &json!({"metadata": patch}))
            .await?;
        Ok(reply.parse::<MetadataOnly>()?.metadata)
    }
}
