//! Tests a first install, and what refuses one.

use std::hash::{DefaultHasher, Hash, Hasher};

use kitbag_test_support::assert_has;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::{Value, json};

#[test]
fn a_good_bundle_installs_with_its_marks_in_a_new_namespace() {
    let t = Test::start("good");
    let (map, data) = (
        placed(config_map("a", "1"), "good-new"),
        placed(claim("data"), "good-new"),
    );
    let bundle = t.versioned("1.2.0", &[&config_map("a", "1"), &claim("data")]);
    let app = t.install(
        &bundle,
        json!({"installNamespace": "good-new", "provisionerClassName": "core-rukpak-io-plain"}),
    );
    app.installed();
    let status = app.wait_ready_with_kubelet();
    assert_eq!(status["installedBundleName"], bundle);
    assert_eq!(
        (&status["revision"], &status["observedVersion"]),
        (&json!(1), &json!("1.2.0"))
    );
    assert_eq!(status["controllerVersion"], env!("CARGO_PKG_VERSION"));
    let listed = json!({"group": "", "kind": "ConfigMap", "namespace": "good-new", "name": "a", "action": "Created", "health": "Current"});
    assert_eq!(
        (&status["objects"][0], &status["objectCount"]),
        (&listed, &json!(2))
    );

    let meta = &t.get(&map)["metadata"];
    assert_eq!(
        meta["labels"],
        json!({"core.rukpak.io/owner-kind": "BundleInstance", "core.rukpak.io/owner-name": app.name})
    );
    assert_eq!(
        meta["annotations"],
        json!({"config.k8s.io/owning-inventory": app.name})
    );
    assert_eq!(
        meta["ownerReferences"][0]["uid"],
        app.get()["metadata"]["uid"]
    );
    assert_eq!(meta["ownerReferences"][0]["controller"], true);
    assert_eq!(t.get(&data)["metadata"]["ownerReferences"], Value::Null);
    assert_has(
        &t.kubectl(&["get", "bundleinstance", &app.name]),
        &["READY", "Deployed", "1.2.0"],
    );
    assert_has(
        &t.kubectl(&["get", "bundle", &bundle]),
        &["PHASE", "Unpacked", "1.2.0"],
    );

    app.uninstall();
    assert!(!t.has(&map) && t.has(&namespace("good-new")));
    assert_eq!(app.storage(), [""; 0]);
    app.event("Normal DeletionSucceeded");
    let reasons: Vec<_> = app
        .events()
        .iter()
        .map(|event| event.split([' ', ':']).nth(1).unwrap().to_owned())
        .collect();
    assert_eq!(
        reasons,
        [
            "InstallStarted",
            "InstallSucceeded",
            "DeletionStarted",
            "Spared",
            "DeletionSucceeded"
        ]
    );
}

#[test]
fn an_instance_waits_for_its_bundle_and_outlives_it() {
    let t = Test::start("late");
    let (map, reference) = (config_map("a", "1"), t.reference("1.0.0"));
    let app = t.install("late-bundle", json!({}));
    let missing = r#"Bundle.core.rukpak.io "late-bundle" not found"#;
    assert_eq!(
        app.has("HasValidBundle", false, "BundleLookupFailed"),
        missing
    );
    app.reaches("Pending", "FFF");

    t.push(&t.plain_directory(&[&map]), &reference);
    let source = json!({"type": "image", "image": {"ref": reference}});
    let bundle = ours(
        "Bundle",
        "late-bundle",
        json!({"provisionerClassName": "plain", "source": source}),
    );
    t.create(&bundle);
    app.ready();

    t.delete(&bundle);
    assert_eq!(
        app.has("HasValidBundle", false, "BundleLookupFailed"),
        missing
    );
    app.installed();
    assert_eq!(app.ready()["installedBundleName"], "late-bundle");
    t.delete(&map);
    t.appears(&map);
}

#[test]
fn unknown_kinds_are_all_listed_and_nothing_is_written_until_they_are_served() {
    let t = Test::start("unknown");
    let objects = [
        &config_map("a", "1"),
        &widget("unknown-a", "x"),
        &widget("unknown-a", "y"),
        &widget("unknown-b", "x"),
    ];
    let app = t.install(&t.bundle(&objects), json!({}));
    assert_eq!(
        app.has("Installed", false, "InstallFailed"),
        r#"no matches for kind "Widget" in version "unknown-a.test/v1"; no matches for kind "Widget" in version "unknown-b.test/v1""#
    );
    app.reaches("Error", "FFT");
    app.event("Warning InstallFailed");
    assert!(!t.has(objects[0]) && app.storage().is_empty());

    t.create(&crd("unknown-a"));
    t.create(&crd("unknown-b"));
    assert_eq!(app.ready()["revision"], 1);
    assert!(objects.iter().all(|object| t.has(object)));
}

#[test]
fn a_crd_is_established_before_its_resources() {
    let t = Test::start("own-crd");
    let resource = widget("own-crd", "a");
    t.install(&t.bundle(&[&resource, &crd("own-crd")]), json!({}))
        .ready();
    assert!(t.has(&resource));
}

#[test]
fn an_empty_or_repetitive_render_changes_nothing() {
    let t = Test::start("empty");
    let map = config_map("a", "1");
    let app = t.install(&t.bundle(&[&map]), json!({}));
    app.ready();
    app.upgrade(&t.chart(&[]));
    assert_has(&app.unready("RenderFailed"), &["no objects"]);
    app.upgrade(&t.bundle(&[&config_map("a", "2"), &config_map("a", "3")]));
    assert_has(
        &app.unready("RenderFailed"),
        &["ConfigMap empty/a is rendered twice"],
    );
    assert_eq!(app.reaches("Error", "TFT")["revision"], 1);
    assert_eq!(t.get(&map)["data"], map["data"]);
}

#[test]
fn a_revision_larger_than_a_secret_is_stored_in_parts_and_read_back() {
    let t = Test::alone("large");
    let noise = |seed: usize| {
        let mut hasher = DefaultHasher::new();
        let word = |index| {
            (seed, index).hash(&mut hasher);
            format!("{:016x}", hasher.finish())
        };
        (0..40_000).map(word).collect::<String>()
    };
    let maps: Vec<_> = (0..4)
        .map(|index| config_map(&format!("m{index}"), &noise(index)))
        .collect();
    let app = t.install(&t.bundle(&maps.iter().collect::<Vec<_>>()), json!({}));
    app.ready();
    assert!(
        app.storage()
            .iter()
            .any(|name| name.ends_with(".revision-1-1"))
    );

    cluster().start_controller(&[]);
    t.delete(&maps[3]);
    assert!(t.appears(&maps[3])["data"] == maps[3]["data"]);
}

#[test]
fn status_lists_500_objects_with_the_unhealthy_first() {
    let t = Test::start("many");
    let mut objects: Vec<_> = (0..510)
        .map(|index| config_map(&format!("m{index}"), ""))
        .collect();
    objects.push(deployment("web", 1));
    let app = t.install(&t.bundle(&objects.iter().collect::<Vec<_>>()), json!({}));
    let status = app.says("Deployment many/web");
    assert_eq!(
        (
            status["objects"].as_array().unwrap().len(),
            &status["objectCount"]
        ),
        (500, &json!(511))
    );
    assert_eq!(
        (
            &status["objects"][0]["name"],
            &status["objects"][0]["health"]
        ),
        (&json!("web"), &json!("InProgress"))
    );
}

#[test]
fn every_env_entry_is_kept_in_order_through_an_upgrade_and_a_repair() {
    let t = Test::start("env");
    let env = |last: &str| json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}, {"name": "A", "value": last}]);
    let web = |env: &Value| {
        let mut web = deployment("web", 1);
        web["spec"]["template"]["spec"]["containers"][0]["env"] = env.clone();
        web
    };
    let has = |env: &Value| {
        t.wait(&web(env), |live| {
            live["spec"]["template"]["spec"]["containers"][0]["env"] == *env
        });
    };
    let (first, second) = (env("$(A) 3"), env("$(A) 4"));
    let app = t.install(&t.bundle(&[&web(&first)]), json!({}));
    has(&first);
    app.upgrade(&t.bundle(&[&web(&second)]));
    has(&second);
    app.wait_ready_with_kubelet();
    t.edit(&web(&first), "kubectl-edit", web(&env("edited")));
    has(&second);
    let single = json!([{"name": "A", "value": "5"}]);
    app.upgrade(&t.bundle(&[&web(&single)]));
    has(&single);
}

#[test]
fn the_crds_refuse_what_cannot_work() {
    let t = Test::start("cel");
    let source = json!({"type": "image", "image": {"ref": "a"}});
    let instance = |spec| {
        ours(
            "BundleInstance",
            "cel",
            with(json!({"bundleName": "a"}), spec),
        )
    };
    for (object, expected) in [
        (
            ours("Bundle", "cel", json!({"provisionerClassName": "plain"})),
            "exactly one",
        ),
        (
            ours(
                "Bundle",
                "cel",
                json!({"provisionerClassName": "plain", "image": "a", "source": source}),
            ),
            "exactly one",
        ),
        (
            ours(
                "BundleInstance",
                &"a".repeat(64),
                json!({"bundleName": "a"}),
            ),
            "at most 63",
        ),
        (instance(json!({"timeout": "soon"})), "spec.timeout"),
        (instance(json!({"configFrom": [{}]})), "exactly one"),
        (
            instance(json!({"serviceAccountName": "a:b"})),
            "spec.serviceAccountName",
        ),
        (
            instance(json!({"pinnedRevision": 0})),
            "spec.pinnedRevision",
        ),
    ] {
        assert_has(&t.try_create(&object).unwrap_err().1, &[expected]);
    }
    let bundle = ours("Bundle", &t.bundle(&[&config_map("a", "")]), json!({}));
    let changed = cluster().api.send(
        "PATCH",
        &t.path(&bundle),
        kitbag_test_support::api::MERGE,
        &json!({"spec": {"image": "b"}}),
    );
    assert_has(&changed.unwrap_err().1, &["immutable"]);
}

#[test]
fn the_plugin_is_told_the_release_name() {
    let t = Test::start("told-name");
    let chart = t.chart(&[&config_map("{{ .Release.Name }}", "")]);
    t.install(&chart, json!({"releaseName": "db"})).ready();
    assert!(t.has(&config_map("db", "")));
}

#[test]
fn a_bundle_that_is_made_again_with_another_class_is_rendered() {
    let t = Test::start("reclassed");
    let directory = t.directory(&[
        ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        (
            "templates/a.yaml",
            &format!("{:#}", config_map("a", "helm")),
        ),
        (
            "manifests/a.yaml",
            &format!("{:#}", config_map("a", "plain")),
        ),
    ]);
    let reference = t.reference("1.0.0");
    t.push(&directory, &reference);
    let name = t.bundle_at("plain", &reference);
    t.install(&name, json!({})).ready();
    let bundle = ours(
        "Bundle",
        &name,
        json!({"provisionerClassName": "helm", "image": reference}),
    );
    t.delete(&bundle);
    t.create(&bundle);
    t.wait(&config_map("a", ""), |live| live["data"]["key"] == "helm");
}
