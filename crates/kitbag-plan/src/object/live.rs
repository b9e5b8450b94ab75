//! An object as the server returns it, and the summary of it that the watches keep.

use std::borrow::Cow;

use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::id::{ObjectId, is_built_in};
use super::metadata::{HOOK_RUN, annotation};
use crate::health::{self};
use crate::managed_fields::{self, Scaler};
use crate::ownership::Holder;
use crate::{Hash, Health};

/// An object from the server, without a Secret's or a ConfigMap's data. The spec stays unparsed
/// because a CRD's is huge.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Object {
    #[serde(default)]
    pub metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    #[serde(default)]
    status: Value,
}

impl Object {
    pub fn spec(&self) -> Value {
        let text = self.spec.as_deref().map_or("null", RawValue::get);
        serde_json::from_str(text).unwrap_or_default()
    }

    pub fn is_established(&self) -> bool {
        health::is_established(&self.status)
    }
}

impl From<ObjectMeta> for Object {
    fn from(metadata: ObjectMeta) -> Self {
        Self {
            metadata,
            ..Self::default()
        }
    }
}

impl kube::Resource for Object {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.kind).into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.group).into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.version).into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.plural).into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// The summary of a live object. Two summaries are equal unless something that matters to the
/// object's owner has changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Live {
    pub uid: Hash,
    pub holder: Holder,
    pub fields: Hash,
    pub terminating: bool,
    pub health: Health,
    pub hook_run: Option<String>,
    pub replicas: Option<i64>,
    /// The other controller that manages `spec.replicas`, if there is one.
    pub scaler: Option<Scaler>,
    /// The namespace and name of the Helm release that the object belongs to.
    pub helm_release: Option<Box<[String; 2]>>,
    /// The StorageClass of a PersistentVolumeClaim for which no node has been chosen yet.
    pub unconsumed_class: Option<String>,
    /// A custom resource as JSON, for the user's health checks.
    pub json: Option<String>,
}

impl Live {
    pub fn of(id: &ObjectId, object: &Object) -> Self {
        let meta = &object.metadata;
        let spec_matters = health::needs_status(&id.group, &id.kind) && !id.is_crd();
        let spec = if spec_matters {
            object.spec()
        } else {
            Value::Null
        };
        let unconsumed =
            id.is_claim() && annotation(meta, "volume.kubernetes.io/selected-node").is_none();
        Self {
            uid: Hash::of(&meta.uid),
            holder: Holder::of(meta),
            fields: managed_fields::fingerprint(meta),
            terminating: meta.deletion_timestamp.is_some(),
            health: health::assess(id, meta.generation, &spec, &object.status),
            hook_run: annotation(meta, HOOK_RUN).map(Into::into),
            replicas: spec["replicas"].as_i64(),
            scaler: Scaler::of(meta, &spec),
            helm_release: helm_release(meta),
            unconsumed_class: spec["storageClassName"].as_str().filter(|_| unconsumed).map(Into::into),
            json: (!is_built_in(&id.group)).then(|| {
                let metadata = ObjectMeta { managed_fields: None, resource_version: None, ..meta.clone() };
                json!({"kind": id.kind, "metadata": metadata, "spec": spec, "status": object.status})
                    .to_string()
            }),
        }
    }
}

fn helm_release(meta: &ObjectMeta) -> Option<Box<[String; 2]>> {
    let namespace = annotation(meta, "meta.helm.sh/release-namespace")?;
    let name = annotation(meta, "meta.helm.sh/release-name")?;
    Some(Box::new([namespace.into(), name.into()]))
}
