//! Tests adoption, conflicts and races.

use kitbag_harness::tools;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::instance::Instance;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, until};
use serde_json::{Value, json};

#[test]
fn only_adopt_all_takes_another_instances_object() {
    let t = Test::start("rival");
    let (web, other) = (deployment("web", 4), config_map("other", ""));
    let first = t.install(&t.bundle(&[&web]), json!({}));
    first.wait_ready_with_kubelet();
    let six = t.bundle(&[&deployment("web", 6), &other]);
    for policy in ["MustMatch", "AdoptIfNoInventory"] {
        let second = t.install(&six, json!({"adoptionPolicy": policy}));
        assert_has(
            &second.unready("OwnershipConflict"),
            &["Deployment rival/web", &first.name],
        );
        second.reaches("Error", "FFT");
        assert!(!t.has(&other));
        second.uninstall();
        assert_eq!(t.get(&web)["spec"]["replicas"], 4);
    }

    let second = t.install(&six, json!({"adoptionPolicy": "AdoptAll"}));
    second.wait_ready_with_kubelet();
    assert_has(
        &first.has("Degraded", true, "OwnershipConflict"),
        &[&second.name],
    );
    first.uninstall();
    t.wait_for_probe_install();
    let live = t.get(&web);
    assert_eq!(live["spec"]["replicas"], 6);
    assert_eq!(
        live["metadata"]["ownerReferences"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn two_that_adopt_all_do_not_fight() {
    let t = Test::start("truce");
    let web = deployment("web", 1);
    // This instance stays in its rollout, because nothing makes it healthy.
    let first = t.install(&t.bundle(&[&web]), json!({"adoptionPolicy": "AdoptAll"}));
    first.installed();
    let second = t.install(
        &t.bundle(&[&deployment("web", 2)]),
        json!({"adoptionPolicy": "AdoptAll"}),
    );
    first.unready("OwnershipConflict");
    t.wait_for_probe_install();
    let live = t.get(&web);
    assert_eq!(
        (
            &live["metadata"]["labels"]["core.rukpak.io/owner-name"],
            &live["metadata"]["generation"]
        ),
        (&json!(second.name), &json!(2))
    );
}

#[test]
fn what_kubectl_made_is_adopted_on_request_and_its_dropped_fields_go() {
    let t = Test::start("adopt");
    let labelled = |labels| {
        with(
            deployment("web", 4),
            json!({"metadata": {"labels": labels}}),
        )
    };
    let made = labelled(json!({"a": "1", "b": "2"}));
    t.kubectl(&[
        "apply",
        "-f",
        t.plain_directory(&[&made])
            .join("manifests")
            .to_str()
            .unwrap(),
    ]);
    let uid = t.get(&made)["metadata"]["uid"].clone();
    let app = t.install(
        &t.bundle(&[&with(made.clone(), json!({"spec": {"replicas": 6}}))]),
        json!({}),
    );
    assert_has(
        &app.unready("OwnershipConflict"),
        &["has no owner", "AdoptIfNoInventory"],
    );
    app.set(json!({"adoptionPolicy": "AdoptIfNoInventory"}));
    assert_eq!(
        app.wait_ready_with_kubelet()["objects"][0]["action"],
        "Adopted"
    );
    assert_eq!(t.get(&made)["spec"]["replicas"], 6);

    app.upgrade(&t.bundle(&[&labelled(json!({"a": "1"}))]));
    app.wait_ready_with_kubelet();
    let meta = &t.get(&made)["metadata"];
    assert_eq!(
        [&meta["uid"], &meta["labels"]["a"], &meta["labels"]["b"]],
        [&uid, &json!("1"), &Value::Null]
    );
}

#[test]
fn a_helm_release_is_adopted_without_touching_its_pods() {
    let t = Test::start("release");
    let map = |data| object("v1", "ConfigMap", "a", json!({"data": data}));
    let web = deployment("web", 1);
    let chart = t.chart_directory(&format!(
        "{web:#}\n---\n{:#}",
        map(json!({"a": "1", "b": "2"}))
    ));
    let mut helm = tools::command("helm").unwrap();
    helm.env("KUBECONFIG", cluster().plane.kubeconfig())
        .env("HOME", cluster().plane.path("helm"));
    tools::output(
        helm.args(["install", "release", "--namespace", "release"])
            .arg(&chart),
    )
    .unwrap();
    t.kubectl(&["rollout", "restart", "deployment/web"]);
    let before = t.get(&web);

    let app = t.install_as(
        "release",
        &t.bundle_of("helm", &chart, "1.0.0"),
        json!({"adoptionPolicy": "AdoptIfNoInventory"}),
    );
    app.wait_ready_with_kubelet();
    let after = t.get(&web);
    assert_eq!(
        (&after["spec"], &after["metadata"]["uid"]),
        (&before["spec"], &before["metadata"]["uid"])
    );

    app.upgrade(&t.chart(&[&web, &map(json!({"a": "1"}))]));
    app.wait_ready_with_kubelet();
    assert_eq!(t.get(&map(Value::Null))["data"], json!({"a": "1"}));
}

#[test]
fn another_controllers_object_is_taken_only_by_adopt_all() {
    let t = Test::start("controlled");
    let parent = t.create(&config_map("parent", ""));
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": parent["metadata"]["uid"], "controller": true});
    let child = config_map("child", "");
    let mut made = with(
        child.clone(),
        json!({"metadata": {"ownerReferences": [reference]}}),
    );
    made = cluster()
        .api
        .send(
            "POST",
            "/api/v1/namespaces/controlled/configmaps?fieldManager=operator",
            "application/json",
            &made,
        )
        .unwrap();
    let app = t.install(
        &t.bundle(&[&child]),
        json!({"adoptionPolicy": "AdoptIfNoInventory"}),
    );
    assert_has(
        &app.unready("OwnershipConflict"),
        &["controlled by ConfigMap parent"],
    );
    app.set(json!({"adoptionPolicy": "AdoptAll"}));
    app.ready();
    assert_eq!(
        t.get(&made)["metadata"]["ownerReferences"][0]["name"],
        app.name
    );
}

#[test]
fn a_terminating_object_is_waited_for() {
    let t = Test::start("dying");
    let map = config_map("a", "new");
    t.create(&with(
        config_map("a", "old"),
        json!({"metadata": {"finalizers": ["a.test/hold"]}}),
    ));
    t.delete(&map);
    let app = t.install(&t.bundle(&[&map]), json!({}));
    app.says("waiting for ConfigMap dying/a to be deleted");
    t.edit(&map, "operator", json!({"metadata": {"finalizers": null}}));
    app.ready();
    assert_eq!(t.get(&map)["data"], map["data"]);
}

#[test]
fn of_eight_instances_at_once_exactly_one_gets_the_object() {
    let t = Test::start("race");
    let (map, reference) = (config_map("prize", ""), t.reference("1.0.0"));
    t.push(&t.plain_directory(&[&map]), &reference);
    // All the instances are reconciled at once when the Bundle appears.
    let racers: Vec<_> = (0..8).map(|_| t.install("race", json!({}))).collect();
    t.create(&ours(
        "Bundle",
        "race",
        json!({"provisionerClassName": "plain", "image": reference}),
    ));

    let owner = t.appears(&map)["metadata"]["labels"]["core.rukpak.io/owner-name"].clone();
    let (winners, losers): (Vec<_>, Vec<_>) = racers.iter().partition(|racer| racer.name == owner);
    winners[0].ready();
    for loser in &losers {
        assert_has(&loser.unready("OwnershipConflict"), &[&winners[0].name]);
    }
    losers.into_iter().for_each(Instance::uninstall);
    until("the winner keeps it", || {
        t.get(&map)["metadata"]["labels"]["core.rukpak.io/owner-name"] == owner
    });
}

#[test]
fn an_object_that_another_inventory_claims_loses_our_reference_at_uninstall() {
    let t = Test::start("claimed");
    let map = config_map("a", "");
    let app = t.install(&t.bundle(&[&map]), json!({}));
    app.ready();
    t.edit(
        &map,
        "kpt",
        annotated(json!({}), "config.k8s.io/owning-inventory", "other"),
    );
    app.unready("OwnershipConflict");
    app.uninstall();
    assert!(t.has(&map) && t.get(&map)["metadata"]["ownerReferences"].is_null());
}

#[test]
fn a_takeover_that_cannot_succeed_leaves_the_object_untouched() {
    let t = Test::start("thwarted");
    let web = deployment("web", 1);
    t.install(&t.bundle(&[&web]), json!({}))
        .wait_ready_with_kubelet();
    let before = t.get(&web);
    let other = with(deployment("other", 1), json!({"metadata": {"name": "web"}}));
    t.install(&t.bundle(&[&other]), json!({"adoptionPolicy": "AdoptAll"}))
        .says("an immutable field");
    assert_eq!(t.get(&web), before);
}

#[test]
fn an_adoption_survives_a_suspension_and_takes_fields_that_have_no_manager() {
    let t = Test::start("resumed");
    let (web, map) = (
        deployment("web", 1),
        annotated(config_map("a", ""), "core.rukpak.io/wave", "1"),
    );
    t.create(&with(map.clone(), json!({"data": {"old": ""}})));
    t.edit(
        &map,
        "kubectl",
        json!({"metadata": {"managedFields": [{}]}}),
    );
    let app = t.install(
        &t.bundle(&[&web, &map]),
        json!({"adoptionPolicy": "AdoptIfNoInventory"}),
    );
    app.says("Deployment resumed/web");
    app.set(json!({"suspend": true}));
    app.unready("Suspended");
    app.set(json!({"suspend": false}));
    app.wait_ready_with_kubelet();
    assert_eq!(t.get(&map)["data"], map["data"]);
}

#[test]
fn a_conflict_in_a_crowded_namespace_is_found_before_any_write() {
    let t = Test::start("crowded");
    let objects = ["x", "y", "z"].map(|name| config_map(name, "ours"));
    let bundle = t.bundle(&objects.each_ref());
    for index in 0..70 {
        t.create(&config_map(&format!("other-{index}"), ""));
    }
    t.create(&config_map("z", "theirs"));
    let app = t.install(&bundle, json!({}));
    assert_has(&app.unready("OwnershipConflict"), &["crowded/z"]);
    assert!(!t.has(&objects[0]) && app.storage().is_empty());
    t.delete(&objects[2]);
    app.ready();
}

#[test]
fn adoption_from_flux_or_argo_cd_takes_over_their_fields() {
    let t = Test::start("gitops-tools");
    let managers = [
        "kustomize-controller",
        "helm-controller",
        "argocd-controller",
    ];
    for manager in managers {
        let theirs =
            json!({"metadata": {"labels": {"tracked-by": manager}}, "data": {"dropped": "1"}});
        let theirs = with(config_map(manager, "theirs"), theirs);
        let path = format!("{}?fieldManager={manager}", t.path(&theirs));
        (cluster()
            .api
            .send("PATCH", &path, "application/apply-patch+yaml", &theirs))
        .unwrap();
    }
    let maps = managers.map(|manager| config_map(manager, "ours"));
    let spec = json!({"adoptionPolicy": "AdoptIfNoInventory"});
    t.install(&t.bundle(&maps.each_ref()), spec).ready();
    for live in maps.map(|map| t.get(&map)) {
        assert_eq!(live["data"], json!({"key": "ours"}));
        assert_eq!(live["metadata"]["labels"]["tracked-by"], Value::Null);
    }
}
