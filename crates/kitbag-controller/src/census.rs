//! Metadata-only watches over whole kinds, for what no label can select: an Operator's components,
//! the sources of `configFrom`, and the coming and going of kinds. Of the rest, only a hash
//! of each name is kept.
//!
//! A shard has no Operators to keep, and watches Secrets and ConfigMaps only once it has a use for them.

use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};

use super::interests::Topic;
use super::operator::Components;
use super::{Context, class, deployment};
use kitbag_client::WatchPauses;
use kitbag_plan::Listed;

const RBAC: &str = "rbac.authorization.k8s.io";

/// Group, version and kind.
pub const KINDS: [(&str, &str, &str); 14] = [
    ("", "v1", "ConfigMap"),
    ("", "v1", "Namespace"),
    ("", "v1", "Secret"),
    ("", "v1", "Service"),
    ("", "v1", "ServiceAccount"),
    ("apiextensions.k8s.io", "v1", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "v1", "APIService"),
    ("apps", "v1", "Deployment"),
    ("core.rukpak.io", "v1alpha1", "BundleInstance"),
    ("core.rukpak.io", "v1alpha2", "BundleDeployment"),
    (RBAC, "v1", "ClusterRole"),
    (RBAC, "v1", "ClusterRoleBinding"),
    (RBAC, "v1", "Role"),
    (RBAC, "v1", "RoleBinding"),
];

pub async fn run(context: Arc<Context>, components: Arc<Components>) {
    let kinds = KINDS.map(|(group, version, kind)| {
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
    });
    futures::future::select_all(
        kinds
            .iter()
            .map(|kind| Box::pin(follow(&context, &components, kind))),
    )
    .await;
}

async fn follow(context: &Context, components: &Components, kind: &ApiResource) {
    if context.settings.shard.is_some() {
        match kind.kind.as_str() {
            "CustomResourceDefinition" | "APIService" => {}
            "Secret" | "ConfigMap" => {
                let mut reads = context.reads_config.subscribe();
                reads.wait_for(|reads| *reads).await.ok();
            }
            _ => std::future::pending().await,
        }
    }
    if kind.kind == "BundleDeployment" {
        let has_none = || components.listing(kind).finish();
        deployment::await_crd(&context.cluster.client, has_none).await;
    }
    let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(
        context.cluster.client.kube().clone(),
        kind,
    );
    // Small pages, because kubectl copies a whole object into an annotation.
    let mut events = pin!(
        watcher(api, watcher::Config::default().page_size(100)).backoff(WatchPauses::default())
    );
    let names = &context.cluster.names;
    let (mut listing, mut listed) = (components.listing(kind), Listed::default());
    while let Some(event) = events.next().await {
        if let Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) = &event
            && kind.kind == "CustomResourceDefinition"
        {
            context.removals.note(&object.metadata);
        }
        match event {
            Ok(watcher::Event::Init) => {
                (listing, listed) = (components.listing(kind), Listed::default())
            }
            Ok(watcher::Event::InitApply(object)) => {
                listing.add(&object.metadata);
                listed.set(&object.metadata, true);
            }
            Ok(watcher::Event::InitDone) => {
                std::mem::replace(&mut listing, components.listing(kind)).finish();
                names.replace(kind, std::mem::take(&mut listed));
                tell_instances(context, kind, None);
            }
            Ok(watcher::Event::Apply(object)) => {
                components.update(kind, &object.metadata);
                names.update(kind, &object.metadata, true);
                tell_instances(context, kind, Some(&object.metadata));
            }
            Ok(watcher::Event::Delete(object)) => {
                names.update(kind, &object.metadata, false);
                components.update(
                    kind,
                    &ObjectMeta {
                        labels: None,
                        ..object.metadata.clone()
                    },
                );
                tell_instances(context, kind, Some(&object.metadata));
            }
            Err(error) => {
                names.force_reapply(kind);
                tracing::warn!(kind = kind.kind, %error, "watch failed");
            }
        }
    }
}

/// With no object, any of the kind may have changed.
fn tell_instances(context: &Context, kind: &ApiResource, object: Option<&ObjectMeta>) {
    let (interests, kind) = (&context.interests, &kind.kind);
    if kind == "Secret" {
        class::secret_changed(context, object);
    }
    match (kind.as_str(), object) {
        ("CustomResourceDefinition" | "APIService", _) => {
            context.cluster.discovery.invalidate();
            interests.fire(&Topic::Kinds);
        }
        ("Secret" | "ConfigMap", Some(object)) => interests.fire(&Topic::Config {
            kind: kind.clone(),
            namespace: object.namespace.clone().unwrap_or_default(),
            name: object.name.clone().unwrap_or_default(),
        }),
        ("Secret" | "ConfigMap", None) => {
            interests.fire_all(
                |topic| matches!(topic, Topic::Config { kind: read, .. } if read == kind),
            );
        }
        _ => {}
    }
}
