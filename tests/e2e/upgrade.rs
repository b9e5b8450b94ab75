//! Tests upgrades, prunes and rollbacks.

use kitbag_test_support::assert_has;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::{Value, json};

#[test]
fn what_an_upgrade_drops_stays_until_it_is_healthy() {
    let t = Test::start("prune");
    let roles = ["Role", "ClusterRole"].map(|kind| role(kind, "prune", &["pods"], &["get"]));
    let bindings = roles.each_ref().map(|role| binding(role, "prune", "old"));
    let others = [
        deployment("old", 1),
        service("old"),
        service_account("old"),
        crd("prune"),
    ];
    let dropped: Vec<_> = roles.iter().chain(&bindings).chain(&others).collect();
    let app = t.install(&t.bundle(&dropped), json!({}));
    app.wait_ready_with_kubelet();

    let web = deployment("new", 1);
    app.upgrade(&t.bundle(&[&web]));
    app.says("Deployment prune/new");
    t.wait_for_probe_install();
    assert!(dropped.iter().all(|object| t.has(object)));
    t.make_healthy(&web);
    assert_eq!(app.ready()["objectCount"], 1);
    assert!(dropped.iter().all(|object| t.get(object).is_null()));
}

#[test]
fn only_a_lower_semantic_version_is_refused() {
    let t = Test::start("versions");
    let bundle = |version: &str, value: &str| t.versioned(version, &[&config_map("a", value)]);
    let value = || t.get(&config_map("a", ""))["data"]["key"].clone();
    let app = t.install(&bundle("1.10.0", "first"), json!({}));
    app.ready();
    app.upgrade(&bundle("v1.9.5", "lower"));
    assert_has(
        &app.unready("DowngradeRefused"),
        &["1.10.0", "v1.9.5", "allowDowngrade"],
    );
    assert_eq!(app.reaches("Error", "TFT")["observedVersion"], "1.10.0");
    assert_eq!(value(), "first");

    app.set(json!({"allowDowngrade": true}));
    app.ready();
    assert_eq!(value(), "lower");
    for version in ["1.9.5", "devel", "0.0.1"] {
        app.set(json!({"allowDowngrade": false, "bundleName": bundle(version, version)}));
        assert_eq!(app.ready()["observedVersion"], version);
        assert_eq!(value(), version);
    }
}

#[test]
fn a_pinned_revision_is_served_from_the_last_ten() {
    let t = Test::start("pinned");
    let map = config_map("a", "{{ .Values.n }}");
    let app = t.install(&t.chart(&[&map]), json!({"config": {"n": 1}}));
    for revision in 1..=12 {
        app.set(json!({"config": {"n": revision}}));
        assert_eq!(app.ready()["revision"], revision);
    }
    assert_eq!(
        app.storage()
            .iter()
            .filter(|name| name.contains(".revision-"))
            .count(),
        10
    );
    app.set(json!({"pinnedRevision": 2}));
    assert_has(&app.unready("UpgradeFailed"), &["revision 2 is not found"]);
    app.set(json!({"pinnedRevision": 3}));
    assert_eq!(
        (&app.ready()["revision"], &t.get(&map)["data"]["key"]),
        (&json!(3), &json!("3"))
    );
    app.set(json!({"pinnedRevision": null}));
    assert_eq!(
        (&app.ready()["revision"], &t.get(&map)["data"]["key"]),
        (&json!(12), &json!("12"))
    );
}

#[test]
fn a_failed_upgrade_is_rolled_back_once_and_says_so() {
    let t = Test::start("undo");
    let (web, extra) = (deployment("web", 1), config_map("extra", ""));
    let good = t.versioned("1.0.0", &[&web]);
    let app = t.install(&good, json!({"rollbackOnFailure": true}));
    app.wait_ready_with_kubelet();
    app.upgrade(&t.versioned("2.0.0", &[&deployment("web", 2), &extra]));
    let live = t.wait(&web, |live| live["spec"]["replicas"] == 2);
    let stuck =
        json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    t.set_status(
        &web,
        json!({"observedGeneration": live["metadata"]["generation"], "conditions": [stuck]}),
    );

    t.wait(&web, |live| live["spec"]["replicas"] == 1);
    t.set_status(&web, json!({"conditions": null}));
    t.make_healthy(&web);
    app.event("Normal RollbackSucceeded");
    let status = app.reaches("Error", "TFT");
    assert_has(
        &app.unready("UpgradeFailed"),
        &["rolled back to revision 1", "progress deadline"],
    );
    assert_eq!(
        json!([
            status["revision"],
            status["installedBundleName"],
            status["observedVersion"]
        ]),
        json!([1, good, "1.0.0"])
    );
    t.wait_for_probe_install();
    assert!(!t.has(&extra));

    app.upgrade(&good);
    assert_eq!(app.ready()["revision"], 1);
}

#[test]
fn a_fix_starts_at_once_and_prunes_what_a_half_applied_revision_wrote() {
    let t = Test::start("halfway");
    let (written, waiting) = (config_map("written", ""), deployment("waiting", 1));
    let invalid = with(deployment("invalid", 1), json!({"spec": {"replicas": -1}}));
    let app = t.install(&t.bundle(&[&written, &invalid]), json!({"timeout": "1h"}));
    assert_has(
        &app.has("Installed", false, "InstallFailed"),
        &["Deployment halfway/invalid", "spec.replicas"],
    );
    assert!(t.has(&written));

    app.upgrade(&t.bundle(&[&waiting]));
    app.says("Deployment halfway/waiting");
    app.upgrade(&t.bundle(&[&config_map("fixed", "")]));
    assert_eq!(app.ready()["revision"], 3);
    assert!(!t.has(&written) && !t.has(&waiting));
}

#[test]
fn a_suspended_instance_is_neither_upgraded_nor_repaired() {
    let t = Test::start("halted");
    let map = config_map("a", "1");
    let app = t.install(&t.bundle(&[&map]), json!({}));
    app.ready();
    app.set(json!({"suspend": true}));
    app.has("Progressing", false, "Suspended");
    t.delete(&map);
    assert_eq!(
        app.says("it does not exist")["objects"][0]["health"],
        "NotFound"
    );
    app.upgrade(&t.bundle(&[&config_map("a", "2")]));
    t.wait_for_probe_install();
    assert!(!t.has(&map));
    app.set(json!({"suspend": false}));
    app.ready();
    assert_eq!(t.get(&map)["data"]["key"], "2");
}

#[test]
fn an_object_that_moves_to_a_new_version_is_the_same_object() {
    let t = Test::start("version-move");
    let (old, both) = (
        widget("version-move", "a"),
        crd_with("version-move", &["v1", "v2"], &widget_schema()),
    );
    let app = t.install(&t.bundle(&[&crd("version-move"), &old]), json!({}));
    app.ready();
    let uid = t.get(&old)["metadata"]["uid"].clone();
    let new = with(
        old,
        json!({"apiVersion": "version-move.test/v2", "spec": {"size": 6}}),
    );
    app.upgrade(&t.bundle(&[&both, &new]));
    assert_eq!(app.ready()["objectCount"], 2);
    assert_eq!(
        (&t.get(&new)["metadata"]["uid"], &t.get(&new)["spec"]),
        (&uid, &new["spec"])
    );
}

#[test]
fn an_immutable_field_needs_the_recreate_annotation_and_a_claim_is_never_recreated() {
    let t = Test::start("immutable");
    let recreated = |object: Value| annotated(object, "core.rukpak.io/recreate", "true");
    let (web, data) = (deployment("web", 1), claim("data"));
    let app = t.install(&t.bundle(&[&web, &data]), json!({}));
    app.wait_ready_with_kubelet();
    let uid = |object| t.get(object)["metadata"]["uid"].clone();
    let (web_uid, data_uid) = (uid(&web), uid(&data));

    let moved = with(deployment("other", 1), json!({"metadata": {"name": "web"}}));
    app.upgrade(&t.bundle(&[&moved, &data]));
    assert_has(
        &app.unready("UpgradeFailed"),
        &[
            "Deployment immutable/web",
            "spec.selector",
            "core.rukpak.io/recreate",
        ],
    );
    app.upgrade(&t.bundle(&[
        &recreated(with(moved.clone(), json!({"spec": {"replicas": -1}}))),
        &data,
    ]));
    app.says("spec.replicas");
    assert_eq!(uid(&web), web_uid, "an invalid successor costs nothing");
    app.upgrade(&t.bundle(&[&recreated(moved), &data]));
    app.wait_ready_with_kubelet();
    assert_ne!(uid(&web), web_uid);

    app.upgrade(&t.bundle(&[&recreated(with(
        data.clone(),
        json!({"spec": {"accessModes": ["ReadWriteMany"]}}),
    ))]));
    assert_has(&app.unready("UpgradeFailed"), &["never recreated"]);
    assert_eq!(uid(&data), data_uid);
}

#[test]
fn a_crd_change_is_refused_only_if_existing_resources_would_suffer() {
    let t = Test::start("safety");
    let bounded = |maximum: u32| {
        with(
            widget_schema(),
            json!({"properties": {"size": {"maximum": maximum}}}),
        )
    };
    let bundle =
        |versions: &[&str], schema: Value| t.bundle(&[&crd_with("safety", versions, &schema)]);
    let app = t.install(&bundle(&["v1"], bounded(10)), json!({}));
    app.ready();
    t.create(&widget("safety", "theirs"));

    app.upgrade(&bundle(
        &["v1"],
        with(
            bounded(20),
            json!({"description": "new", "properties": {"tier": {"type": "string"}}}),
        ),
    ));
    app.ready();
    for (bundle, expected) in [
        (bundle(&["v2"], bounded(20)), "drops the stored version v1"),
        (
            bundle(&["v1"], bounded(4)),
            "Widget safety/theirs, /spec/size",
        ),
        (
            bundle(&["v1"], json!({"type": "object"})),
            "/spec/size would be dropped",
        ),
    ] {
        app.upgrade(&bundle);
        assert_has(&app.unready("UnsafeCRDUpgrade"), &[expected]);
        assert_eq!(app.status()["revision"], 2);
    }
    app.set(json!({"skipCRDUpgradeSafety": true}));
    assert_eq!(app.ready()["revision"], 3);
}

#[test]
fn an_api_service_that_is_down_stops_no_rollout_and_its_objects_are_not_forgotten() {
    let t = Test::alone("aggregated");
    let (resource, own) = (widget("aggregated", "a"), namespace("aggregated-own"));
    t.create(&crd("aggregated"));
    let holder = t.install(&t.bundle(&[&resource]), json!({}));
    holder.ready();
    let api = object(
        "apiregistration.k8s.io/v1",
        "APIService",
        "v1.aggregated.test",
        json!({}),
    );
    t.appears(&api);
    let spec = json!({"service": {"namespace": "aggregated", "name": "none"}, "insecureSkipTLSVerify": true});
    t.edit(
        &api,
        "kubectl",
        json!({"metadata": {"labels": null}, "spec": spec}),
    );
    kitbag_test_support::until("the group is down", || {
        let groups = cluster()
            .api
            .runtime
            .block_on(cluster().api.client.list_api_groups_aggregated())
            .unwrap();
        let mut versions = groups.items.iter().flat_map(|group| &group.versions);
        versions.any(|version| version.freshness.as_deref() == Some("Stale"))
    });

    let app = t.install(&t.bundle(&[&config_map("a", ""), &own]), json!({}));
    app.ready();
    app.uninstall();
    assert_has(
        &app.event("Spared"),
        &["Namespace aggregated-own", "aggregated.test"],
    );
    holder.delete();
    assert_eq!(holder.says("delete Widget aggregated/a")["objectCount"], 1);
    t.delete(&api);
    holder.gone();
    assert!(!t.has(&resource));
}

#[test]
fn a_container_with_one_port_twice_is_upgraded_and_repaired() {
    let t = Test::start("twice");
    let web = |pod: Value| {
        let mut web = with(
            deployment("web", 1),
            json!({"spec": {"template": {"spec": pod}}}),
        );
        let ports = ["http", "metrics"].map(|name| json!({"name": name, "containerPort": 80}));
        web["spec"]["template"]["spec"]["containers"][0]["ports"] = json!(ports);
        web
    };
    let (old, new) = (
        web(json!({"nodeSelector": {"a": "1"}})),
        web(json!({"subdomain": "a"})),
    );
    let app = t.install(&t.bundle(&[&old]), json!({}));
    app.wait_ready_with_kubelet();
    app.upgrade(&t.bundle(&[&new]));
    app.wait_ready_with_kubelet();
    let pod = t.get(&new)["spec"]["template"]["spec"].take();
    assert_eq!(
        json!([
            pod["nodeSelector"],
            pod["subdomain"],
            pod["containers"][0]["ports"][1]["name"]
        ]),
        json!([null, "a", "metrics"])
    );
    t.kubectl(&["scale", "deployment/web", "--replicas=3"]);
    t.wait(&new, |live| live["spec"]["replicas"] == 1);
}

#[test]
fn another_package_or_namespace_is_an_install_unless_it_keeps_installed_objects() {
    let t = Test::start("other-package");
    let chart = |name: &str, version: &str, map: &str| {
        let marker = |event: &str| hook(config_map(&format!("{name}-{event}"), ""), event);
        let objects = [
            config_map(map, ""),
            marker("pre-install"),
            marker("pre-upgrade"),
        ];
        let directory = t.directory(&[
            (
                "Chart.yaml",
                &format!("{{apiVersion: v2, name: {name}, version: {version}}}"),
            ),
            (
                "templates/all.yaml",
                &objects.map(|it| format!("---\n{it:#}\n")).concat(),
            ),
        ]);
        t.bundle_of("helm", &directory, version)
    };
    let ran = |name: &str, namespace: &str| {
        ["pre-install", "pre-upgrade"].map(|event| {
            t.has(&placed(
                config_map(&format!("{name}-{event}"), ""),
                namespace,
            ))
        })
    };
    let app = t.install(&chart("shop", "2.0.0", "a"), json!({}));
    app.ready();
    for (name, map, expected) in [
        ("blog", "b", [true, false]),
        ("renamed", "b", [false, true]),
    ] {
        app.upgrade(&chart(name, "1.0.0", map));
        app.ready();
        assert_eq!(ran(name, &t.name), expected, "{name}");
    }
    app.set(json!({"installNamespace": "other-package-moved"}));
    app.ready();
    assert_eq!(ran("renamed", "other-package-moved"), [true, false]);
}
