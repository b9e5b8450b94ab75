//! Applies `deploymentConfig` as OLM applies a Subscription's `config`, and `imagePullPolicy`.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::config::Config;
use crate::fields;

pub fn apply(deployment: &mut Value, config: &Config) {
    let wanted = &config.deployment_config;
    add_annotations(&mut deployment["metadata"], &wanted["annotations"]);
    let template = &mut deployment["spec"]["template"];
    add_annotations(&mut template["metadata"], &wanted["annotations"]);

    let pod = &mut template["spec"];
    replace(pod, wanted, "nodeSelector");
    append(pod, wanted, "tolerations");
    upsert(pod, wanted, "volumes");
    if let Some(affinity) = wanted["affinity"].as_object() {
        override_affinity(pod, affinity);
    }
    for container in fields::items_mut(pod, "containers") {
        replace(container, wanted, "resources");
        append(container, wanted, "envFrom");
        override_env(container, fields::items(&wanted["env"]));
        override_mounts(container, fields::items(&wanted["volumeMounts"]));
    }
    if let Some(policy) = &config.image_pull_policy {
        for field in ["initContainers", "containers"] {
            for container in fields::items_mut(pod, field) {
                container["imagePullPolicy"] = policy.as_str().into();
            }
        }
    }
}

/// The bundle's annotations win, since the operator may read them.
fn add_annotations(metadata: &mut Value, annotations: &Value) {
    for (key, value) in annotations.as_object().into_iter().flatten() {
        if metadata["annotations"].get(key).is_none() {
            metadata["annotations"][key] = value.clone();
        }
    }
}

fn replace(object: &mut Value, wanted: &Value, field: &str) {
    if let Some(value) = wanted.get(field) {
        object[field] = value.clone();
    }
}

/// Adds the items that are not there yet.
fn append(object: &mut Value, wanted: &Value, field: &str) {
    fields::edit_list(object, field, |list| {
        for item in fields::items(&wanted[field]) {
            if !list.contains(item) {
                list.push(item.clone());
            }
        }
    });
}

/// An item takes the place of its namesake.
fn upsert(object: &mut Value, wanted: &Value, field: &str) {
    fields::edit_list(object, field, |list| {
        let name = |item: &Value| item["name"].to_string();
        let mut places: BTreeMap<_, _> = list.iter().map(name).zip(0..).collect();
        for item in fields::items(&wanted[field]) {
            let place = *places.entry(name(item)).or_insert(list.len());
            match list.get_mut(place) {
                Some(present) => *present = item.clone(),
                None => list.push(item.clone()),
            }
        }
    });
}

/// A variable takes the place of the bundle's last of its name, which keeps `$(NAME)` references in
/// order. One that the config repeats is added, since it may extend the one before.
fn override_env(container: &mut Value, wanted: &[Value]) {
    fields::edit_list(container, "env", |list| {
        let name = |item: &Value| item["name"].to_string();
        let mut places: BTreeMap<_, usize> = list.iter().map(name).zip(0..).collect();
        for item in wanted {
            match places.remove(&name(item)) {
                Some(place) => list[place] = item.clone(),
                None => list.push(item.clone()),
            }
        }
    });
}

/// One volume may be mounted many times, but one path only once.
fn override_mounts(container: &mut Value, wanted: &[Value]) {
    let clash = |a: &Value, b: &Value| a["name"] == b["name"] || a["mountPath"] == b["mountPath"];
    fields::edit_list(container, "volumeMounts", |mounts| {
        mounts.retain(|mount| !wanted.iter().any(|other| clash(mount, other)));
        mounts.extend_from_slice(wanted);
    });
}

/// Each kind of affinity is replaced on its own. An empty mapping removes one kind, or all.
fn override_affinity(pod: &mut Value, wanted: &Map<String, Value>) {
    let mut affinity = match pod["affinity"].as_object() {
        Some(present) if !wanted.is_empty() => present.clone(),
        _ => Map::new(),
    };
    affinity.extend(wanted.clone());
    affinity.retain(|_, terms| terms.as_object().is_some_and(|terms| !terms.is_empty()));
    if !affinity.is_empty() {
        pod["affinity"] = affinity.into();
    } else if let Some(fields) = pod.as_object_mut() {
        fields.remove("affinity");
    }
}
