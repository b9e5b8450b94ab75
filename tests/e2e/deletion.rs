//! Tests uninstalls, and the data that they keep.

use kitbag_test_support::cluster::{cluster, is_write};
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, kubelet, until};
use serde_json::{Value, json};

const RELEASED_BY: &str = "core.rukpak.io/released-by";

fn kept(object: Value) -> Value {
    annotated(object, "core.rukpak.io/lifecycle", "keep")
}

#[track_caller]
fn assert_released(t: &Test, object: &Value, by: &str) {
    assert!(t.has(object), "{object}");
    let meta = &t.get(object)["metadata"];
    assert_eq!(
        json!([
            meta["annotations"][RELEASED_BY],
            meta["labels"]["core.rukpak.io/owner-name"],
            meta["ownerReferences"]
        ]),
        json!([by, null, null])
    );
}

#[test]
fn a_foreground_deletion_spares_data_and_a_reinstall_finds_it() {
    let t = Test::start("spare");
    let (data, shared, vault) = (
        claim("data"),
        namespace("spare-shared"),
        namespace("spare-vault"),
    );
    let (inner, precious, plain) = (
        placed(claim("inner"), "spare-vault"),
        kept(config_map("precious", "")),
        config_map("plain", ""),
    );
    let spared = [&data, &crd("spare"), &shared, &vault, &inner, &precious];
    let bundle = t.bundle(&[&spared[..], &[&plain]].concat());
    let app = t.install(&bundle, json!({}));
    app.wait_ready_with_kubelet();
    let theirs = [
        widget("spare", "theirs"),
        placed(config_map("theirs", ""), "spare-shared"),
    ];
    theirs.iter().for_each(|object| drop(t.create(object)));
    let uid = t.get(&inner)["metadata"]["uid"].clone();

    t.kubectl(&[
        "delete",
        "--cascade=foreground",
        "--timeout=90s",
        "bundleinstance",
        &app.name,
    ]);
    spared
        .iter()
        .for_each(|object| assert_released(&t, object, &app.name));
    assert!(theirs.iter().all(|object| t.has(object)) && !t.has(&plain));
    assert_has(
        &app.event("Namespace spare-shared is spared"),
        &["ConfigMap spare-shared/theirs"],
    );

    t.install(&bundle, json!({})).unready("OwnershipConflict");
    t.install_as(&app.name, &bundle, json!({}))
        .wait_ready_with_kubelet();
    let meta = &t.get(&inner)["metadata"];
    assert_eq!(
        json!([
            meta["uid"],
            meta["annotations"][RELEASED_BY],
            meta["labels"][RELEASED_BY]
        ]),
        json!([uid, null, null])
    );
}

#[test]
fn a_prune_spares_data_and_a_rollback_finds_it() {
    let t = Test::start("dropped");
    let (data, own, inside) = (
        claim("data"),
        namespace("dropped-own"),
        placed(config_map("a", ""), "dropped-own"),
    );
    let app = t.install(
        &t.bundle(&[&data, &own, &inside, &crd("dropped")]),
        json!({}),
    );
    app.wait_ready_with_kubelet();
    t.create(&widget("dropped", "theirs"));
    app.upgrade(&t.bundle(&[&inside]));
    app.ready();
    [&data, &own, &crd("dropped")]
        .iter()
        .for_each(|object| assert_released(&t, object, &app.name));
    app.set(json!({"pinnedRevision": 1}));
    assert_eq!(app.ready()["objectCount"], 4);
}

#[test]
fn a_namespace_and_a_crd_that_hold_only_our_own_go() {
    let t = Test::start("tidy");
    let (own, parent) = (
        namespace("tidy-own"),
        placed(config_map("parent", ""), "tidy-own"),
    );
    let app = t.install(
        &t.bundle(&[&own, &parent, &crd("tidy"), &widget("tidy", "ours")]),
        json!({}),
    );
    app.ready();
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": t.get(&parent)["metadata"]["uid"]});
    t.create(&with(
        placed(secret("child", ""), "tidy-own"),
        json!({"metadata": {"ownerReferences": [reference]}}),
    ));
    t.create(&placed(config_map("kube-root-ca.crt", ""), "tidy-own"));
    t.appears(&placed(service_account("default"), "tidy-own"));
    app.uninstall();
    assert!(t.get(&own).is_null() && t.get(&crd("tidy")).is_null());
}

#[test]
fn delete_all_spares_only_what_is_kept_and_what_holds_it() {
    let t = Test::start("wipe");
    let (data, vault, precious) = (
        claim("data"),
        namespace("wipe-vault"),
        kept(placed(config_map("a", ""), "wipe-vault")),
    );
    let app = t.install(
        &t.bundle(&[&data, &crd("wipe"), &vault, &precious]),
        json!({"deletionPolicy": "DeleteAll"}),
    );
    app.wait_ready_with_kubelet();
    t.create(&widget("wipe", "theirs"));
    app.uninstall();
    assert!(!t.has(&data) && !t.has(&crd("wipe")));
    assert_released(&t, &vault, &app.name);
    assert_released(&t, &precious, &app.name);
}

#[test]
fn orphaning_by_policy_or_by_kubectl_releases_everything() {
    let t = Test::start("orphan");
    for (policy, cascade) in [("Orphan", "foreground"), ("Delete", "orphan")] {
        let map = config_map(cascade, "");
        let app = t.install(&t.bundle(&[&map]), json!({}));
        app.ready();
        app.set(json!({"deletionPolicy": policy}));
        app.ready();
        t.kubectl(&[
            "delete",
            &format!("--cascade={cascade}"),
            "--timeout=90s",
            "bundleinstance",
            &app.name,
        ]);
        assert_released(&t, &map, &app.name);
    }
}

#[test]
fn custom_resources_go_while_their_operator_can_still_clear_finalizers() {
    let t = Test::start("finalize");
    let (resource, operator, rights) = (
        widget("finalize", "a"),
        deployment("operator", 1),
        role("ClusterRole", "finalize", &["pods"], &["get"]),
    );
    let app = t.install(
        &t.bundle(&[&crd("finalize"), &resource, &operator, &rights]),
        json!({}),
    );
    app.wait_ready_with_kubelet();
    t.edit(
        &resource,
        "operator",
        json!({"metadata": {"finalizers": ["finalize.test/backup"]}}),
    );
    app.delete();
    app.says("waiting for Widget finalize/a to be deleted (finalizers: finalize.test/backup)");
    app.reaches("Deleting", "FFF");
    t.wait_for_probe_install();
    assert!(t.has(&operator) && t.has(&rights) && t.has(&crd("finalize")));
    t.edit(
        &resource,
        "operator",
        json!({"metadata": {"finalizers": null}}),
    );
    app.gone();
    assert!(!t.has(&operator) && !t.has(&rights) && !t.has(&crd("finalize")));
}

#[test]
fn a_deletion_at_any_moment_leaves_no_cluster_role_whether_or_not_the_controller_dies() {
    let t = Test::alone("leak");
    let rbac = |name: &str| {
        let role = role("ClusterRole", &format!("leak-{name}"), &["pods"], &["get"]);
        [binding(&role, "leak", "default"), role]
    };
    let (task, hooked) = (
        hook(job("task"), "pre-install,pre-upgrade"),
        rbac("hook").map(|object| hook(object, "pre-install,pre-upgrade")),
    );
    // Under Orphan nothing gets an ownerReference, so the garbage collector cannot hide a leak.
    let chart = |name, replicas| {
        let (own, web) = (rbac(name), deployment("web", replicas));
        t.chart(&[&own[0], &own[1], &hooked[0], &hooked[1], &task, &web])
    };
    let (first, second) = (chart("first", 1), chart("second", 2));
    let moments = [
        "PreInstall",
        "Deployment",
        "ready",
        "PreUpgrade",
        "Deployment",
        "ready",
    ];
    for (stop, kill) in (0..=moments.len()).flat_map(|stop| [(stop, false), (stop, true)]) {
        let app = t.install(&first, json!({"deletionPolicy": "Orphan"}));
        for (index, moment) in moments[..stop].iter().enumerate() {
            match (index, *moment) {
                (2, _) => drop(app.wait_ready_with_kubelet()),
                // Under Orphan, the prune would release the objects instead of deleting them.
                (5, _) => {
                    app.set(json!({"deletionPolicy": "Delete"}));
                    app.wait_ready_with_kubelet();
                }
                (3, _) => app.upgrade(&second),
                (_, "Deployment") => t.make_healthy(&task),
                _ => {}
            }
            if *moment != "ready" {
                app.says(moment);
            }
        }
        if kill {
            cluster().kill_controller();
        }
        app.set(json!({"suspend": true, "deletionPolicy": "Delete"}));
        app.delete();
        if kill {
            cluster().start_controller(&[]);
        }
        until("it is gone", || {
            kubelet::make_healthy(&app.name);
            app.get().is_null()
        });
        let left: Vec<_> = ["hook", "first", "second"]
            .into_iter()
            .flat_map(rbac)
            .filter(|object| t.has(object))
            .collect();
        assert_eq!(
            (left, app.storage()),
            (vec![], vec![]),
            "after {stop} steps, killed: {kill}"
        );
    }
}

#[test]
fn what_another_instance_is_slow_to_delete_still_protects_its_crd() {
    let t = Test::start("held");
    let base = t.install(&t.bundle(&[&crd("held")]), json!({}));
    base.ready();
    let database = widget("held", "a");
    let user = t.install(
        &t.chart(&[&database, &hook(job("backup"), "pre-delete")]),
        json!({}),
    );
    user.ready();
    user.delete();
    user.says("hook Job held/backup");
    base.uninstall();
    assert!(t.has(&database));
}

#[test]
fn an_install_namespace_stays_even_if_the_bundle_comes_to_ship_it() {
    let t = Test::start("made");
    let map = config_map("a", "");
    let app = t.install(&t.bundle(&[&map]), json!({"installNamespace": "made-own"}));
    app.ready();
    app.upgrade(&t.bundle(&[&map, &namespace("made-own")]));
    app.ready();
    app.uninstall();
    assert!(t.has(&namespace("made-own")));
}

#[test]
fn a_deletion_that_waits_writes_nothing_and_can_still_be_made_an_orphaning() {
    let t = Test::alone("second-delete");
    let maps = ["seen", "missed", "patient"].map(|name| config_map(name, ""));
    let [seen, missed, patient] =
        (maps.each_ref()).map(|map| t.install(&t.bundle(&[map]), json!({})));
    let spec = json!({"dependsOn": [seen.name, missed.name, patient.name]});
    let dependent = t.install(&t.bundle(&[&config_map("top", "")]), spec);
    dependent.ready();
    for waiting in [&seen, &missed, &patient] {
        waiting.delete();
        waiting.says(&dependent.name);
    }
    let orphan = |name| {
        t.kubectl(&[
            "delete",
            "bundleinstance",
            name,
            "--cascade=orphan",
            "--wait=false",
        ])
    };
    orphan(&seen.name);
    seen.gone();
    dependent.ready();
    t.wait_for_probe_install();

    cluster().kill_controller();
    orphan(&missed.name);
    t.wait(&maps[1], |live| {
        live["metadata"]["ownerReferences"].is_null()
    });
    until("the garbage collector is done", || {
        missed.get()["metadata"]["finalizers"][1].is_null()
    });
    let before = cluster().requests().len();
    cluster().start_controller(&[]);
    let record = format!("kitbag.{}.record", patient.name);
    let about_record = || {
        let mut requests = cluster().requests().split_off(before);
        requests.retain(|request| request.contains(&record));
        requests
    };
    until("it has been taken up", || !about_record().is_empty());
    t.wait_for_probe_install();
    assert_eq!(about_record().iter().filter(is_write).count(), 0);
    missed.gone();
    dependent.uninstall();
    patient.gone();
    assert!(!t.has(&maps[2]));
    assert_released(&t, &maps[0], &seen.name);
    assert_released(&t, &maps[1], &missed.name);
}
