//! What is not supported is refused by name.

use kitbag_test_support::assert_has;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::json;

use super::{Deployment, image, manifest, pushed};
use crate::sources::fixtures::{http, maps, value};

#[test]
fn the_server_refuses_what_a_deployment_does_not_support_by_name() {
    let t = Test::start("bd-refused");
    let address = format!("http://{}/a", cluster().plane.registry());
    let (source, url) = (image(&t.reference("1")), http(&address, json!({})));
    let template =
        json!({"spec": {"provisionerClassName": "core-rukpak-io-plain", "source": source}});
    let branch = json!({"type": "git", "git": {"repository": address, "ref": {"branch": "main"}}});
    let semver = json!({"semver": "1.x"});
    // With no strict validation, as Go clients send it, the server would drop an unknown field.
    let refusal = |object| t.try_create(&object).unwrap_err().1;
    let plain = |spec| {
        manifest(
            "bd-refused",
            with(json!({"provisionerClassName": "plain"}), spec),
        )
    };
    for (spec, expected) in [
        (
            json!({"template": template}),
            "template, of rukpak's v1alpha1, is not supported",
        ),
        (
            json!({"source": source, "watchNamespaces": ["a"]}),
            "watchNamespaces is not supported",
        ),
        (
            json!({"source": {"type": "upload", "upload": {}}}),
            "upload",
        ),
        (
            json!({"source": {"type": "local", "local": {"configmap": {}}}}),
            "local",
        ),
        (
            json!({"source": with(source.clone(), json!({"upload": {}}))}),
            "upload is not supported",
        ),
        (
            json!({"source": with(source.clone(), json!({"local": {}}))}),
            "local is not supported",
        ),
        (json!({}), "source is required"),
        (
            json!({"source": url, "verify": {"secretName": "a"}}),
            "verify needs",
        ),
        (
            json!({"source": maps(&[("a", "")]), "follow": {}}),
            "follow needs",
        ),
        (
            json!({"source": url, "follow": semver}),
            "follow.semver needs",
        ),
        (
            json!({"source": branch, "follow": semver}),
            "follow.semver needs",
        ),
        (
            json!({"source": source, "follow": {"interval": "999ms"}}),
            "at least 1s",
        ),
        (
            json!({"source": source, "adoptionPolicy": "Some"}),
            "spec.adoptionPolicy",
        ),
    ] {
        assert_has(&refusal(plain(spec)), &[expected]);
    }
    let older = json!({"apiVersion": "core.rukpak.io/v1alpha1"});
    let message = refusal(with(plain(json!({"template": template})), older));
    assert_has(&message, &["template", "use core.rukpak.io/v1alpha2"]);
}

#[test]
fn a_spec_that_cannot_be_read_changes_nothing_and_says_why() {
    let t = Test::start("bd-unread");
    let reference = t.reference("1.0.0");
    let template =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {key: '{{ .Values.a }}'}}";
    t.push(&t.chart_directory(template), &reference);
    let chart = json!({"provisionerClassName": "helm", "config": {"values": "a: 1"}});
    let app = Deployment::create(&t, image(&reference), chart);
    app.serves("1");
    for (spec, expected) in [
        (
            json!({"config": {"values": "a: 2\nb: [secret"}}),
            "config.values: ",
        ),
        (
            json!({"config": {"values": {"a": 2}}}),
            "config.values is a mapping",
        ),
        (
            json!({"config": {"values": "a: 2", "b": "c"}}),
            "config.b cannot stand",
        ),
        (
            json!({"config": {"b": null}, "follow": {"semver": "newest"}}),
            "follow.semver: \"newest\"",
        ),
    ] {
        app.set(spec);
        let message = app.has("Ready", false, "InvalidSpec");
        assert!(
            message.contains(expected) && !message.contains("secret"),
            "{message}"
        );
        assert_eq!(app.has("Installed", false, "UpgradeFailed"), message);
        app.has("Healthy", false, "InstallationStatusFalse");
    }
    app.instance.event("Warning InvalidSpec");
    assert_eq!(app.instance.get()["metadata"]["generation"], 1);
    assert_eq!(value(&t, "shop"), "1");
    app.set(json!({"follow": null}));
    app.serves("2");

    let unknown = pushed(&t, &[&widget("bd-unread", "a")]);
    let failed = Deployment::create(&t, unknown, json!({}));
    assert_has(
        &failed.has("Installed", false, "InstallFailed"),
        &["Widget"],
    );
}
