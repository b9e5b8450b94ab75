//! Deleting kitbag leaves what it installed running.

use std::collections::BTreeMap;
use std::thread;

use kitbag_harness::node::{IMAGES, REGISTRY};
use serde_json::Value;

use crate::cluster::{Run, becomes, kitbag, kubectl};
use crate::installation::Installation;
use crate::{chart, webhook};

const KINDS: &str = "deployments,statefulsets,pods,services,secrets,configmaps,serviceaccounts,\
    persistentvolumeclaims,customresourcedefinitions,validatingwebhookconfigurations";

/// Returns the objects of all installations, and those that Kubernetes made for them, by UID.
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

/// Returns the manifests that `cargo xtask node` has deployed.
fn manifests() -> String {
    kitbag(&format!(
        "manifests --image {IMAGES}/kitbag:1 -- --plain-http {REGISTRY}"
    ))
    .run()
}

/// Returns once the controller and its stored revisions are gone.
fn delete_kitbag() {
    kubectl("delete --wait=false -f -")
        .feed(&manifests())
        .unwrap();
    becomes("", || {
        kubectl("get namespace/kitbag-system --ignore-not-found -oname").attempt()
    });
}

/// The new controller lets go of any instance that the old one has left. The deletion of their CRD
/// then ends, so the manifests are applied a second time.
fn deploy_kitbag() {
    let apply = || {
        kubectl("apply --server-side -f -")
            .feed(&manifests())
            .unwrap()
    };
    apply();
    becomes("", || {
        kubectl("get crds -ojsonpath={..deletionTimestamp}").attempt()
    });
    apply();
    kubectl("rollout status deployment/kitbag --namespace kitbag-system --timeout=3m").run();
    becomes("", || kubectl("get bundleinstances -oname").attempt());
}

/// Checks that each object is still there, and that the garbage collector has no cause to delete it.
#[track_caller]
fn assert_kept(before: &BTreeMap<String, Value>) {
    // Their CRD may be gone.
    let instances = kubectl("get bundleinstances -ojsonpath={..uid}").attempt();
    let instances = instances.unwrap_or_default();
    let after = installed();
    for (uid, object) in before {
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

    for step in [delete_kitbag, deploy_kitbag] {
        step();
        assert_kept(&before);
        // The pre-delete hook has added nothing to the journal.
        assert_eq!(chart::query(&shop, ""), journal);
        assert_eq!(chart::page(&shop).unwrap(), "first edition\n");
        webhook::assert_serves(&gate, "pay at the north gate");
    }
}

/// The deletion of the CRDs races with that of the controller. Here the controller goes first.
#[test]
fn instances_that_outlast_the_controller_are_released_by_the_next() {
    let shop = Installation::of("shop", "left-shop");
    shop.install("");
    becomes("first edition\n", || chart::page(&shop));
    let journal = chart::query(&shop, "order");
    let before = installed();
    kubectl("scale deployment/kitbag --namespace kitbag-system --replicas=0").run();
    becomes("", || {
        kubectl("get pods --namespace kitbag-system -oname").attempt()
    });

    delete_kitbag();
    assert_ne!(shop.instance(".metadata.deletionTimestamp").unwrap(), "");
    assert_kept(&before);

    deploy_kitbag();
    assert_kept(&before);
    assert_eq!(chart::query(&shop, ""), journal);
    assert_eq!(chart::page(&shop).unwrap(), "first edition\n");
}
