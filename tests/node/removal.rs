//! Deleting kitbag leaves what it installed running.

use std::collections::BTreeMap;
use std::thread;

use serde_json::Value;

use crate::cluster::{Run, becomes, kitbag, kubectl};
use crate::installation::Installation;
use crate::{chart, webhook};

const KINDS: &str = "deployments,statefulsets,pods,services,secrets,configmaps,serviceaccounts,\
    persistentvolumeclaims,customresourcedefinitions,validatingwebhookconfigurations";

/// The objects of all installations and those that Kubernetes made for them, by UID.
fn installed() -> BTreeMap<String, Value> {
    let list = kubectl(&format!("get {KINDS} --all-namespaces -ojson")).json();
    let is_kitbags = |object: &&Value| {
        let metadata = &object["metadata"];
        let name = metadata["name"].as_str().unwrap();
        metadata["namespace"] == "kitbag-system" || name.ends_with(".rukpak.io")
    };
    let objects = list["items"].as_array().unwrap().iter();
    (objects.filter(|object| !is_kitbags(object)))
        .map(|object| (object["metadata"]["uid"].to_string(), object.clone()))
        .collect()
}

#[test]
fn deleting_all_of_kitbags_manifests_leaves_every_installation_running() {
    let shop = Installation::of("shop", "last-shop");
    let gate = Installation::of("gate", "last-gate");
    thread::scope(|scope| {
        scope.spawn(|| shop.install(""));
        gate.install(webhook::SELF_SIGNED);
    });
    becomes("first edition\n", || chart::page(&shop));
    webhook::assert_serves(&gate, "pay at the north gate");
    let journal = chart::query(&shop, "order");
    let before = installed();

    let manifests = kitbag("manifests").run();
    kubectl("delete --wait=false -f -")
        .feed(&manifests)
        .unwrap();
    becomes("", || {
        kubectl("get pods --namespace kitbag-system -oname").attempt()
    });

    // With the controller gone, only the garbage collector could still delete an object. It does so
    // if the object's owner is gone.
    let instances = kubectl("get bundleinstances -ojsonpath={..uid}").attempt();
    let instances = instances.unwrap_or_default();
    let after = installed();
    for (uid, object) in &before {
        let name = format!("{} {}", object["kind"], object["metadata"]["name"]);
        let now = after.get(uid).unwrap_or_else(|| panic!("{name} is gone"));
        let metadata = &now["metadata"];
        assert!(metadata["deletionTimestamp"].is_null(), "{name} is going");
        for owner in metadata["ownerReferences"].as_array().into_iter().flatten() {
            let is_gone = owner["kind"] == "BundleInstance"
                && !instances.contains(owner["uid"].as_str().unwrap());
            assert!(!is_gone, "{name} will be collected");
        }
    }

    // The pre-delete hook has added nothing to the journal.
    assert_eq!(chart::query(&shop, ""), journal);
    assert_eq!(chart::page(&shop).unwrap(), "first edition\n");
    webhook::assert_serves(&gate, "pay at the north gate");
}
