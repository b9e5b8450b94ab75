//! A first install, and what refuses one.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::objects::*;
use crate::support::test::Test;
use crate::support::world::WORLD;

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
    let status = app.tended();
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

    t.push(&t.plain_folder(&[&map]), &reference);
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

    WORLD.start_controller(&[]);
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
fn of_two_env_entries_the_last_is_kept_with_a_warning() {
    let t = Test::start("env");
    let mut web = deployment("web", 1);
    web["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
    let app = t.install(&t.bundle(&[&web]), json!({}));
    assert_eq!(
        t.appears(&web)["spec"]["template"]["spec"]["containers"][0]["env"],
        json!([{"name": "A", "value": "2"}])
    );
    assert_has(
        &app.event("Warning RenderWarning"),
        &["Deployment env/web", "\"A\" twice"],
    );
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
    let changed = WORLD.api.send(
        "PATCH",
        &t.path(&bundle),
        crate::support::api::MERGE,
        &json!({"spec": {"image": "b"}}),
    );
    assert_has(&changed.unwrap_err().1, &["immutable"]);
}

#[test]
fn a_secret_is_redacted_from_what_the_server_says_of_it() {
    let t = Test::start("redact");
    let policy = |kind: &str, spec| {
        object(
            "admissionregistration.k8s.io/v1",
            kind,
            "redact",
            json!({"spec": spec}),
        )
    };
    let secrets = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": "redact"}});
    let quote = json!({"expression": "false", "messageExpression": "'refused ' + object.data.key"});
    t.create(&policy("ValidatingAdmissionPolicy", json!({"matchConstraints": {"resourceRules": [secrets], "namespaceSelector": here}, "validations": [quote]})));
    t.create(&policy(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": "redact", "validationActions": ["Deny"]}),
    ));
    let encoded = "aHVudGVyLXR3bw==";
    crate::support::until("the policy is in force", || {
        t.try_create(&secret(&t.unique(), "hunter-two"))
            .is_err_and(|(_, message)| message.contains(encoded))
    });

    let app = t.install(&t.bundle(&[&secret("login", "hunter-two")]), json!({}));
    assert_has(
        &app.unready("InstallFailed"),
        &["Secret redact/login", "refused ***"],
    );
    let said = [
        app.status().to_string(),
        app.event("Warning InstallFailed"),
        WORLD.log(),
    ]
    .concat();
    assert!(!said.contains(encoded) && !said.contains("hunter-two"));
}
