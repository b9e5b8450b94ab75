//! The operator's Deployments: the CSV's, then the serving certificate, then the user's config.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::serving::{Server, Trust};
use crate::target::Target;
use crate::{csv, fields, overrides};

/// Where controller-runtime and the apiserver library look: volume, directory and file stem.
const CERTIFICATE_MOUNTS: [(&str, &str, &str); 2] = [
    (
        "webhook-cert",
        "/tmp/k8s-webhook-server/serving-certs",
        "tls",
    ),
    (
        "apiservice-cert",
        "/apiserver.local.config/certificates",
        "apiserver",
    ),
];

pub fn build(
    source: &csv::Deployment,
    csv_annotations: &BTreeMap<String, String>,
    server: Option<&Server>,
    target: &Target<'_>,
) -> Value {
    let mut spec = source.spec.clone();
    spec["revisionHistoryLimit"] = 1.into();

    let annotations = &mut spec["template"]["metadata"]["annotations"];
    for (key, value) in csv_annotations {
        if annotations.get(key).is_none() {
            annotations[key] = value.as_str().into();
        }
    }
    annotations["olm.targetNamespaces"] = target.config.watched().unwrap_or_default().into();
    annotations["olm.operatorNamespace"] = target.namespace.as_str().into();
    if let Some(server) = server {
        // Not every server rereads its certificate, so a new one restarts the pods.
        if let Trust::SelfSigned(issued) = &server.trust {
            annotations["core.rukpak.io/certificate-sha256"] = issued.digest().into();
        }
        mount_certificate(&mut spec["template"]["spec"], &server.secret);
    }

    let metadata = target.metadata(&source.name);
    let mut deployment =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec});
    if !source.label.is_empty() {
        deployment["metadata"]["labels"] = source.label.clone().into();
    }
    overrides::apply(&mut deployment, target.config);
    deployment
}

/// Mounts the Secret in both places, instead of whatever the CSV put there.
fn mount_certificate(pod: &mut Value, secret: &str) {
    let in_the_way = |mount: &&Value| {
        CERTIFICATE_MOUNTS
            .iter()
            .any(|(_, path, _)| mount["mountPath"] == *path)
    };
    let containers = fields::items(&pod["containers"]).iter();
    let mounts = containers.flat_map(|container| fields::items(&container["volumeMounts"]));
    let replaced: BTreeSet<String> = mounts
        .filter(in_the_way)
        .filter_map(|mount| mount["name"].as_str())
        .chain(CERTIFICATE_MOUNTS.map(|(name, ..)| name))
        .map(str::to_owned)
        .collect();
    let is_replaced = |item: &Value| {
        item["name"]
            .as_str()
            .is_some_and(|name| replaced.contains(name))
    };

    fields::edit_list(pod, "volumes", |volumes| {
        volumes.retain(|volume| !is_replaced(volume));
        volumes.extend(CERTIFICATE_MOUNTS.map(|(name, _, stem)| {
            let items = ["crt", "key"]
                .map(|end| json!({"key": format!("tls.{end}"), "path": format!("{stem}.{end}")}));
            json!({"name": name, "secret": {"secretName": secret, "items": items}})
        }));
    });
    for container in fields::items_mut(pod, "containers") {
        fields::edit_list(container, "volumeMounts", |mounts| {
            mounts.retain(|mount| !is_replaced(mount));
            mounts.extend(
                CERTIFICATE_MOUNTS.map(|(name, path, _)| json!({"name": name, "mountPath": path})),
            );
        });
    }
    // An init container may not be left with a mount of a volume that is gone.
    for container in fields::items_mut(pod, "initContainers") {
        for mount in fields::items_mut(container, "volumeMounts") {
            if is_replaced(mount)
                && CERTIFICATE_MOUNTS
                    .iter()
                    .all(|(name, ..)| mount["name"] != *name)
            {
                mount["name"] = CERTIFICATE_MOUNTS[0].0.into();
            }
        }
    }
}
