//! Tests a chart from a repository that Helm has indexed.

use std::fs;

use kitbag_test_support::cluster::cluster;
use kitbag_test_support::test::Test;
use serde_json::{Value, json};

use super::fails_for_good;
use super::fixtures::*;
use super::server::WebServer;

fn version(version: &str) -> Value {
    json!({"version": version})
}

#[test]
fn a_chart_of_a_repository_installs_and_upgrades() {
    let (t, server) = (Test::start("indexed"), WebServer::start());
    for version in ["v1.0.0", "1.1.0+build.7", "2.0.0-rc.1"] {
        serve_chart(&t, &server, version, version);
    }
    let first = bundle(&t, "helm", chart(&server.url(""), version("1.0.0")));
    let app = t.install(&first, json!({}));
    app.ready();
    assert_eq!(value(&t, "shop"), "v1.0.0");
    let status = unpacked(&t, &first);
    assert_eq!(status["digest"], digest_of(&server, "shop-v1.0.0.tgz"));
    assert_eq!(
        status["resolvedSource"],
        chart(&server.url(""), version("v1.0.0"))
    );

    helm(
        &server,
        &[
            "repo",
            "index",
            ".",
            "--json",
            "--url",
            &server.url("private"),
        ],
    );
    app.upgrade(&bundle(
        &t,
        "helm",
        chart(&server.url("private"), auth(&t, "right")),
    ));
    app.ready();
    assert_eq!(value(&t, "shop"), "1.1.0+build.7");
}

#[test]
fn a_wrong_repository_chart_version_or_login_is_named() {
    let (t, server) = (Test::start("bad-index"), WebServer::start());
    for version in ["1.0.0", "1.1.0", "1.2.0"] {
        serve_chart(&t, &server, version, "");
    }
    let file = |version| server.directory().join(format!("shop-{version}.tgz"));
    fs::rename(file("1.0.0"), file("1.1.0")).unwrap();
    for (path, fields, expected) in [
        (
            "charts",
            json!({}),
            format!(
                "index.yaml: {} answered 404",
                server.url("").trim_end_matches('/')
            ),
        ),
        (
            "private",
            auth(&t, "wrong"),
            "refused the credentials".into(),
        ),
        (
            "",
            json!({"chart": "shoe"}),
            "lists no chart of that name".into(),
        ),
        (
            "",
            version("3.0.0"),
            r#"no version that matches "3.0.0"; it begins with 1.2.0, 1.1.0"#.into(),
        ),
        ("", version("1.0.0"), server.url("shop-1.0.0.tgz: ")),
        (
            "",
            version("1.1.0"),
            "does not match the one in the index".into(),
        ),
    ] {
        fails_for_good(
            &t,
            &bundle(&t, "helm", chart(&server.url(path), fields)),
            &expected,
        );
    }
}

#[test]
fn an_index_may_point_to_another_host_or_a_registry_which_get_no_login() {
    let (t, home, other) = (
        Test::start("elsewhere"),
        WebServer::start(),
        WebServer::start(),
    );
    serve_chart(&t, &other, "1.0.0+a", "");
    let (file, place) = (
        "shop-1.0.0+a.tgz",
        format!("oci://{}/elsewhere", cluster().plane.registry()),
    );
    helm(&other, &["push", file, &place, "--plain-http"]);
    let digest = digest_of(&other, file);
    let pointing = |url: &str, digest: &str| {
        let index = format!(
            "entries:\n  shop:\n  - version: 1.0.0+a\n    digest: {digest}\n    urls: [{url:?}]\n"
        );
        fs::write(home.directory().join("index.yaml"), index).unwrap();
        bundle(
            &t,
            "helm",
            chart(&home.url("private?token=1"), auth(&t, "right")),
        )
    };
    for url in [
        other.url(file),
        format!("{place}/shop:1.0.0+a"),
        format!("{place}/shop"),
    ] {
        assert_eq!(unpacked(&t, &pointing(&url, &digest))["digest"], digest);
    }
    assert_eq!(
        other.requests(),
        [format!("127.0.0.1:{}/{file}", other.port)]
    );
    assert!(home.requests()[0].ends_with("/private/index.yaml?token=1 with a login"));
    let forged = pointing(&format!("{place}/shop"), &"ab".repeat(32));
    fails_for_good(&t, &forged, "does not match the one in the index");
}
