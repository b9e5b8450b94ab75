//! Tests an archive that is fetched by URL.

use std::fs;

use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::json;

use super::fixtures::*;
use super::server::WebServer;
use super::{fails, fails_for_good};

#[test]
fn an_archive_by_url_installs_and_upgrades() {
    let (t, server) = (Test::start("by-url"), WebServer::start());
    let first = serve_archive(&t, &server, "1.tgz", &config_map("old", "1"));
    let second = serve_archive(&t, &server, "2.tgz", &config_map("new", "2"));
    let open = bundle(&t, "plain", http(&server.url("1.tgz"), json!({})));
    let app = t.install(&open, json!({}));
    app.ready();
    assert_eq!(value(&t, "old"), "1");
    let status = unpacked(&t, &open);
    assert_eq!(status["digest"], first);
    assert_eq!(
        status["resolvedSource"],
        http(&server.url("1.tgz"), json!({"digest": first}))
    );

    let fields = with(auth(&t, "right\n"), json!({"digest": second}));
    app.upgrade(&bundle(
        &t,
        "plain",
        http(&server.url("private/2.tgz"), fields),
    ));
    app.ready();
    assert_eq!(value(&t, "new"), "2");
    t.wait(&config_map("old", ""), |live| live.is_null());
}

#[test]
fn a_wrong_url_login_or_archive_is_named() {
    let (t, server) = (Test::start("bad-url"), WebServer::start());
    let digest = serve_archive(&t, &server, "a.tgz", &config_map("a", ""));
    let whole = fs::read(server.directory().join("a.tgz")).unwrap();
    fs::write(
        server.directory().join("cut.tgz"),
        &whole[..whole.len() / 2],
    )
    .unwrap();
    fs::write(server.directory().join("page.tgz"), "<html>Sign in</html>").unwrap();
    t.create(&in_system(
        "Secret",
        "bad-url-keys",
        json!({"stringData": {"user": "ann"}}),
    ));
    let named = |name| json!({"auth": {"secret": {"name": name}}});
    let other = json!({"digest": format!("sha256:{}", "0".repeat(64))});
    let cases = [
        ("b.tgz", json!({}), "answered 404 Not Found"),
        (
            "private/a.tgz",
            json!({}),
            "wants credentials, and none are given",
        ),
        (
            "private/a.tgz",
            with(auth(&t, "wrong"), json!({"digest": digest})),
            "refused the credentials",
        ),
        (
            "a.tgz",
            named("none"),
            "the auth secret kitbag-system/none is not found",
        ),
        (
            "a.tgz",
            named("bad-url-keys"),
            "has none of the keys username, password",
        ),
        (
            "a.tgz",
            other,
            &format!("has the digest {digest}, which does not match"),
        ),
        ("cut.tgz", json!({}), "the archive is damaged"),
        ("page.tgz", json!({}), "is not a .tgz or .tar archive"),
        ("loop/a.tgz", json!({}), "redirected more than 10 times"),
    ];
    for (path, fields, expected) in cases {
        fails_for_good(
            &t,
            &bundle(&t, "plain", http(&server.url(path), fields)),
            expected,
        );
    }
    let no_chart = bundle(&t, "helm", http(&server.url("a.tgz"), json!({})));
    fails_for_good(&t, &no_chart, "there is no Chart.yaml");
}

#[test]
fn a_login_follows_a_redirect_only_within_its_host_and_port() {
    let (t, home, other) = (
        Test::start("redirected"),
        WebServer::start(),
        WebServer::start(),
    );
    for server in [&home, &other] {
        serve_archive(&t, server, "a.tgz", &config_map("a", ""));
    }
    let via = |target: &str| {
        let url = home.url(&format!("to/{target}"));
        bundle(&t, "plain", http(&url, auth(&t, "right")))
    };
    unpacked(&t, &via(&format!("127.0.0.1:{}/private/a.tgz", home.port)));
    for (host, server) in [("localhost", &home), ("127.0.0.1", &other)] {
        let target = format!("{host}:{}/a.tgz", server.port);
        unpacked(&t, &via(&target));
        assert_eq!(server.requests().last(), Some(&target));
    }
    let refused = via(&format!("127.0.0.1:{}/private/a.tgz", other.port));
    fails_for_good(&t, &refused, "those given are for another host");
}

#[test]
fn the_secrets_of_a_url_work_and_are_never_shown() {
    let (t, server) = (Test::start("discreet"), WebServer::start());
    let url = server
        .url("private/a.tgz?token=t0ken")
        .replace("://", "://ann:ri%67ht@");
    let name = bundle(&t, "plain", http(&url, json!({})));
    let app = t.install(&name, json!({}));
    fails(&t, &name, &server.url("private/a.tgz: "));
    let mut shown = app.says("404").to_string();
    serve_archive(&t, &server, "a.tgz", &config_map("a", ""));
    app.ready();
    assert!(server.requests()[0].ends_with("/private/a.tgz?token=t0ken with a login"));

    let events = json!(cluster().api.list("/api/v1/namespaces/default/events")).to_string();
    assert!(events.contains(&server.url("private/a.tgz")));
    shown.extend([unpacked(&t, &name).to_string(), events, cluster().log()]);
    for secret in ["t0ken", "ri%67ht", "ann:"] {
        assert!(!shown.contains(secret), "{secret}");
    }
}
