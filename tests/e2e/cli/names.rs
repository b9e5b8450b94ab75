//! Tests what `install` accepts as an upgrade of a name, and what needs `--replace`.

use super::*;

const NAMED: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-{{ .Chart.Name }}"}
data: {key: '{{ .Values.colour | default "none" }}'}
"#;

/// Asserts that `install` and `diff` refuse the words with the same text, and that nothing is
/// written.
#[track_caller]
fn refused(name: &str, words: &str, expected: &[&str]) {
    let state = || {
        let meta = instance(name).get()["metadata"].take();
        (
            meta["generation"].clone(),
            bundles_of(name),
            instance(name).storage(),
        )
    };
    let before = state();
    let said = kitbag(1, &format!("install {name} {words}")).err;
    assert_has(&said, expected);
    assert_has(&said, &["--release-name", "--replace"]);
    let why = said.rsplit("error: ").next().unwrap();
    assert_has(
        &kitbag(1, &format!("diff {name} {words}")).out,
        &[&format!("refused: {why}")],
    );
    assert_eq!(state(), before);
}

fn colour(t: &Test, namespace: &str, name: &str) -> Value {
    t.get(&placed(config_map(name, ""), namespace))["data"]["key"].take()
}

#[test]
fn another_namespace_or_release_name_needs_replace() {
    let t = Test::start("sited");
    let shop = chart(&t, "shop", "1.0.0", NAMED);
    kitbag(
        0,
        &format!("install sited {shop} -n sited --set colour=red"),
    );
    refused(
        "sited",
        &format!("{shop} -n sited-b --set colour=blue"),
        &["with the namespace sited,", "for the namespace sited-b."],
    );
    refused(
        "sited",
        &format!("{shop} --release-name db"),
        &["the release name sited,", "the release name db."],
    );

    let beside = format!("install sited-b {shop} -n sited-b --release-name sited");
    kitbag(0, &format!("{beside} --set colour=blue"));
    kitbag(0, &format!("install sited-b {shop}"));
    kitbag(0, &format!("install sited {shop} --release-name sited"));
    assert_eq!(instance("sited").status()["revision"], 1);
    assert_eq!(colour(&t, "sited", "sited-shop"), "red");
    assert_eq!(colour(&t, "sited-b", "sited-shop"), "blue");

    let moving = format!("sited {shop} -n sited-c --release-name db --replace");
    let fate = ["delete ConfigMap sited/sited-shop\n"];
    assert_has(&kitbag(1, &format!("diff {moving}")).out, &fate);
    assert_has(&kitbag(0, &format!("install {moving}")).err, &fate);
    assert_eq!(colour(&t, "sited", "sited-shop"), Value::Null);
    assert_eq!(colour(&t, "sited-c", "db-shop"), "red");

    kitbag(0, "rollback sited");
    refused(
        "sited",
        &shop,
        &["ConfigMap sited/sited-shop", "in the namespace sited-c"],
    );
    kitbag(0, &format!("install sited {shop} --replace"));
    assert_eq!(colour(&t, "sited-c", "db-shop"), "red");
    kitbag(0, "uninstall sited");
    kitbag(0, "uninstall sited-b");
}

#[test]
fn the_context_places_a_new_installation_and_moves_no_other() {
    let t = Test::start("homed");
    let words = format!("homed {}", chart(&t, "shop", "1.0.0", NAMED));
    let (install, diff) = (format!("install {words}"), format!("diff {words}"));
    assert_has(
        &in_context("homed", 1, &diff).out,
        &["create ConfigMap homed/homed-shop"],
    );
    assert_has(
        &in_context("homed", 0, &format!("{install} --dry-run")).out,
        &["installNamespace: homed\n"],
    );
    in_context("homed", 0, &install);
    in_context("homed", 0, &install);
    kitbag(0, &install);

    let both = ["the namespace homed,", "is for homed-b.", "`-n homed`"];
    for flags in ["--set colour=blue", "--replace"] {
        assert_has(
            &in_context("homed-b", 1, &format!("{install} {flags}")).err,
            &both,
        );
    }
    assert_has(&in_context("homed-b", 1, &diff).out, &both);
    assert_eq!(colour(&t, "homed", "homed-shop"), "none");
    in_context(
        "homed-b",
        0,
        &format!("{install} -n homed --set colour=red"),
    );
    assert_eq!(colour(&t, "homed", "homed-shop"), "red");
    kitbag(0, "uninstall homed");
}

#[test]
fn another_chart_or_class_needs_replace_and_gets_none_of_the_values() {
    let t = Test::start("swapped");
    let [shop, mirror, blog, renamed] =
        ["shop", "shop", "blog", "journal"].map(|name| chart(&t, name, "1.0.0", NAMED));
    kitbag(
        0,
        &format!("install swapped {shop} -n swapped --set colour=red"),
    );
    kitbag(0, &format!("install swapped {mirror}"));
    let source = json!({"data": {"values.yaml": "colour: green"}});
    t.create(&object("v1", "ConfigMap", "more", source));
    instance("swapped").set(json!({"configFrom": [{"configMapRef": {"name": "more"}}]}));
    instance("swapped").ready();

    refused(
        "swapped",
        &blog,
        &["the helm package shop,", "the helm package blog."],
    );
    let plain = publish(&t, &t.plain_directory(&[&config_map("swapped-shop", "")]));
    refused(
        "swapped",
        &plain,
        &["the helm package shop,", "a plain bundle."],
    );
    assert_eq!(colour(&t, "swapped", "swapped-shop"), "red");

    let replacing = format!("swapped {blog} --replace");
    assert_has(
        &kitbag(1, &format!("diff {replacing}")).out,
        &["+  key: none\n"],
    );
    kitbag(0, &format!("install {replacing}"));
    assert_eq!(colour(&t, "swapped", "swapped-blog"), "none");
    assert_eq!(colour(&t, "swapped", "swapped-shop"), Value::Null);

    kitbag(0, &format!("install swapped {blog} --set colour=blue"));
    kitbag(
        0,
        &format!("install swapped {renamed} --replace --reuse-values"),
    );
    assert_eq!(colour(&t, "swapped", "swapped-journal"), "blue");

    // The active revision counts, and not what the spec still names.
    kitbag(0, "rollback swapped");
    refused("swapped", &renamed, &["the helm package blog,"]);
    kitbag(0, &format!("install swapped {blog}"));
    kitbag(0, "uninstall swapped");
}

#[test]
fn a_bundle_with_no_name_is_known_by_its_repository_or_its_objects() {
    let t = Test::start("nameless");
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| config_map(name, ""));
    let shared = namespace("nameless-shared");
    let image = |objects: &[&Value]| publish(&t, &t.plain_directory(objects));
    let first = image(&[&a, &b, &shared]);
    kitbag(0, &format!("install nameless {first} -n nameless"));
    let stranger = image(&[&c, &shared]);
    refused(
        "nameless",
        &stranger,
        &["ConfigMap nameless/a", &first[6..], &stranger[6..]],
    );

    let moved = image(&[&b]);
    kitbag(0, &format!("install nameless {moved}"));
    let next = moved.replace(":1.0.0", ":2.0.0");
    t.push(&t.plain_directory(&[&d]), &next["oci://".len()..]);
    kitbag(0, &format!("install nameless {next}"));
    assert!(t.has(&d) && !t.has(&b));
    kitbag(0, "uninstall nameless");
}

#[test]
fn an_installation_whose_instance_is_gone_keeps_its_place_and_its_values() {
    let t = Test::alone("bereft");
    let shop = chart(&t, "shop", "1.0.0", NAMED);
    let words = format!("{shop} -n bereft --deletion-policy Orphan");
    kitbag(0, &format!("install bereft {words} --set colour=red"));
    cluster().kill_controller();
    instance("bereft").patch(json!({"metadata": {"finalizers": null}}));
    t.kubectl(&["delete", "bundleinstance", "bereft", "--cascade=orphan"]);
    cluster().start_controller(&[]);

    refused(
        "bereft",
        &format!("{shop} -n bereft-b"),
        &["ConfigMap bereft/bereft-shop", "namespace bereft-b"],
    );
    kitbag(0, &format!("install bereft {words}"));
    assert_eq!(colour(&t, "bereft", "bereft-shop"), "red");
    kitbag(0, "uninstall bereft");
}
