//! Tests the source that is made of immutable ConfigMaps, each at a path.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kitbag_test_support::assert_has;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::json;

use super::fixtures::*;
use super::{fails, fails_for_good};

#[test]
fn config_maps_install_when_they_arrive_and_upgrade() {
    let t = Test::start("of-maps");
    let source = maps(&[("of-maps-plain", "manifests")]);
    let first = bundle(&t, "plain", source.clone());
    let app = t.install(&first, json!({}));
    fails(
        &t,
        &first,
        "the ConfigMap kitbag-system/of-maps-plain is not found",
    );
    t.create(&map_of("of-maps-plain", &config_map("old", "1")));
    app.ready();
    assert_eq!(value(&t, "old"), "1");
    assert_eq!(unpacked(&t, &first)["resolvedSource"], source);

    let root = json!({
        "immutable": true,
        "data": {"Chart.yaml": "{apiVersion: v2, name: shop, version: 2.0.0}"},
        "binaryData": {"logo": BASE64_STANDARD.encode([0xff, 0, 0xfe])},
    });
    t.create(&in_system("ConfigMap", "of-maps-root", root));
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: new}, data: {key: '{{ .Files.Get `logo` | b64enc }}' } }";
    let templates = json!({"immutable": true, "data": {"new.yaml": template}});
    t.create(&in_system("ConfigMap", "of-maps-templates", templates));
    let source = maps(&[("of-maps-root", ""), ("of-maps-templates", "./templates/")]);
    app.upgrade(&bundle(&t, "helm", source));
    assert_eq!(app.ready()["observedVersion"], "2.0.0");
    assert_eq!(value(&t, "new"), "/wD+");
    t.wait(&config_map("old", ""), |live| live.is_null());
}

#[test]
fn config_maps_that_make_no_bundle_are_named() {
    let t = Test::start("bad-maps");
    let (good, mutable, empty) = ("bad-maps-good", "bad-maps-mutable", "bad-maps-empty");
    t.create(&map_of(good, &config_map("a", "")));
    t.create(&with(
        map_of(mutable, &config_map("a", "")),
        json!({"immutable": false}),
    ));
    t.create(&in_system("ConfigMap", empty, json!({"immutable": true})));
    for (class, entries, expected) in [
        (
            "plain",
            &[(mutable, "")][..],
            "kitbag-system/bad-maps-mutable is mutable",
        ),
        ("plain", &[(empty, "")], "it holds no files"),
        (
            "plain",
            &[(good, "a/../..")],
            r#"the path "a/../.." leaves the bundle"#,
        ),
        (
            "plain",
            &[(good, "m"), (good, "m/")],
            r#"both have the path "m/a.yaml""#,
        ),
        ("helm", &[(good, "")], "there is no Chart.yaml"),
    ] {
        fails_for_good(&t, &bundle(&t, class, maps(entries)), expected);
    }
}

#[test]
fn config_maps_are_held_to_the_limits_of_any_bundle() {
    let t = Test::alone("large-maps");
    cluster().start_controller(&["--max-bundle-files=1", "--max-bundle-size=500"]);
    let (small, large) = ("large-maps-small", "large-maps-large");
    t.create(&map_of(small, &config_map("a", "")));
    t.create(&map_of(large, &config_map("b", &"x".repeat(500))));
    unpacked(&t, &bundle(&t, "plain", maps(&[(small, "")])));
    for (entries, flag) in [
        (&[(small, "a"), (small, "b")][..], "--max-bundle-files"),
        (&[(large, "")], "--max-bundle-size"),
    ] {
        fails_for_good(&t, &bundle(&t, "plain", maps(entries)), flag);
    }
}

#[test]
fn a_source_that_cannot_work_is_refused_by_name() {
    let t = Test::start("refused-source");
    let (url, none) = ("http://127.0.0.1/a", json!({}));
    let git = |reference| json!({"type": "git", "git": {"repository": url, "ref": reference}});
    let beside = |field: &str, value| with(maps(&[("a", "")]), json!({field: value}));
    let create = |spec| {
        let spec = with(json!({"provisionerClassName": "none"}), spec);
        t.try_create(&ours("Bundle", &t.unique(), spec))
    };
    for (source, expected) in [
        (
            json!({"type": "upload", "upload": {}}),
            r#"Unsupported value: "upload""#,
        ),
        (
            json!({"type": "local", "local": {"configMap": {}}}),
            r#"Unsupported value: "local""#,
        ),
        (beside("upload", json!({})), "upload is not supported"),
        (
            beside("local", json!({"configMap": {}})),
            "local is not supported",
        ),
        (
            beside("http", json!({"url": url})),
            "set http if, and only if, type is http",
        ),
        (
            json!({"type": "git"}),
            "set git if, and only if, type is git",
        ),
        (git(json!({})), "exactly one of branch, tag and commit"),
        (
            git(json!({"branch": "a", "tag": "b"})),
            "exactly one of branch, tag and commit",
        ),
        (http("file:///a.tgz", none.clone()), "spec.source.http.url"),
        (
            http(url, json!({"digest": "md5:0"})),
            "spec.source.http.digest",
        ),
        (
            chart("oci://127.0.0.1/a", none.clone()),
            "spec.source.helm.repository",
        ),
    ] {
        assert_has(
            &create(json!({"source": source})).unwrap_err().1,
            &[expected],
        );
    }
    let signed = json!({"source": http(url, none), "verify": {"secretName": "keys"}});
    assert_has(
        &create(signed).unwrap_err().1,
        &["verify needs a source of type image"],
    );

    // Go clients write unset structs, and rukpak's examples put the flag beside the Secret's name.
    for auth in [
        json!({"secret": {}}),
        json!({"secret": {"name": "a", "insecureSkipVerify": false}}),
    ] {
        let source = with(
            git(json!({"branch": "a", "tag": ""})),
            json!({"git": {"auth": auth}}),
        );
        let created = create(json!({"source": source})).unwrap();
        assert_eq!(created["spec"]["source"], source);
        t.delete(&created);
    }
}
