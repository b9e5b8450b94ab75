//! Tests sources that hang, change or vanish, and controllers that have lost their cache.

use std::fs;

use kitbag_harness::cosign::Signer;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::json;

use super::fails_for_good;
use super::fixtures::*;
use super::server::WebServer;

const RENDER: &str = "core.rukpak.io/render-requested-at";

fn restart_with_no_cache() {
    cluster().kill_controller();
    fs::remove_dir_all(cluster().plane.path("cache/blobs")).unwrap();
    cluster().start_controller(&[]);
}

#[test]
fn a_server_that_hangs_or_trickles_ends_in_a_condition() {
    let (t, server) = (Test::alone("stuck-server"), WebServer::start());
    cluster().start_controller(&["--registry-timeout", "2s"]);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut bundles = vec![t.bundle_at("plain", &format!("{}/a:1", silent.local_addr().unwrap()))];
    for behaviour in ["hang/", "trickle/"] {
        bundles.push(bundle(&t, "plain", http(&server.url(behaviour), json!({}))));
        bundles.push(bundle(&t, "helm", chart(&server.url(behaviour), json!({}))));
    }
    for bundle in bundles {
        fails_for_good(&t, &bundle, "timed out after 2s (--registry-timeout)");
    }
}

#[test]
fn an_empty_cache_is_filled_with_the_same_content_or_none() {
    let (t, server) = (Test::alone("refetch"), WebServer::start());
    let publish = |value: &str| {
        serve_archive(&t, &server, "a.tgz", &config_map("archive", value));
        serve_chart(&t, &server, "1.0.0", value);
        let map = map_of("refetch", &config_map("map", value));
        if t.has(&map) {
            t.delete(&map);
        }
        t.create(&map);
    };
    publish("first");
    let bundles = [
        bundle(&t, "plain", http(&server.url("a.tgz"), json!({}))),
        bundle(&t, "helm", chart(&server.url(""), json!({}))),
        bundle(&t, "plain", maps(&[("refetch", "")])),
    ];
    bundles.iter().for_each(|bundle| drop(unpacked(&t, bundle)));

    serve_chart(&t, &server, "2.0.0", "newer");
    restart_with_no_cache();
    let apps = bundles.map(|bundle| t.install(&bundle, json!({})));
    apps.iter().for_each(|app| drop(app.ready()));
    assert_eq!(
        ["archive", "shop", "map"].map(|name| value(&t, name)),
        ["first"; 3]
    );

    publish("second");
    cluster().start_controller(&[]);
    for app in &apps {
        app.annotate(RENDER, "from the cache");
        app.wait(|status| status["revision"] == 2);
        app.ready();
    }
    assert_eq!(
        ["archive", "shop", "map"].map(|name| value(&t, name)),
        ["first"; 3]
    );

    restart_with_no_cache();
    for app in &apps {
        app.annotate(RENDER, "from the source");
        app.says("the content has changed since it was first fetched");
    }
}

#[test]
fn repair_rollback_and_uninstall_need_no_source() {
    let (t, server) = (Test::alone("sourceless"), WebServer::start());
    let shop = config_map("shop", "archive");
    serve_archive(&t, &server, "a.tgz", &shop);
    serve_chart(&t, &server, "1.0.0", "chart");
    let map = t.create(&map_of("sourceless", &config_map("shop", "map")));
    let app = t.install(
        &bundle(&t, "plain", http(&server.url("a.tgz"), json!({}))),
        json!({}),
    );
    app.ready();
    for (class, source) in [
        ("plain", maps(&[("sourceless", "")])),
        ("helm", chart(&server.url(""), json!({}))),
    ] {
        app.upgrade(&bundle(&t, class, source));
        app.ready();
    }
    drop(server);
    t.delete(&map);
    restart_with_no_cache();

    t.delete(&shop);
    assert_eq!(t.appears(&shop)["data"]["key"], "chart");
    for (revision, expected) in [(2, "map"), (1, "archive")] {
        app.set(json!({"pinnedRevision": revision}));
        app.ready();
        assert_eq!(value(&t, "shop"), expected);
    }
    app.uninstall();
    assert!(!t.has(&shop));
}

#[test]
fn a_controller_that_demands_signatures_takes_only_images() {
    let (t, server) = (Test::alone("unsignable"), WebServer::start());
    serve_archive(&t, &server, "a.tgz", &config_map("a", ""));
    t.create(&map_of("unsignable", &config_map("a", "")));
    let signer = Signer::new().unwrap();
    cluster().start_controller(&["--verify-key", signer.public_key().to_str().unwrap()]);
    for source in [
        http(&server.url("a.tgz"), json!({})),
        chart(&server.url(""), json!({})),
        maps(&[("unsignable", "")]),
    ] {
        fails_for_good(
            &t,
            &bundle(&t, "plain", source),
            "only an image can have one",
        );
    }
    assert_eq!(server.requests(), [""; 0]);
}
