//! Tests `render`, `install` and `diff` with a source that is no image.

use std::fs::{self, File};

use kitbag_test_support::assert_has;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::{Value, json};

use super::fixtures::*;
use super::server::WebServer;

/// Returns stdout after a success, and else both streams.
#[track_caller]
pub fn kitbag(code: i32, line: &str) -> String {
    let [out, err] = streams(code, line);
    if code == 0 { out } else { out + &err }
}

pub fn installed_bundle(t: &Test, name: &str) -> Value {
    let instance = t.get(&ours("BundleInstance", name, json!({})));
    let name = instance["spec"]["bundleName"].as_str().unwrap();
    t.get(&ours("Bundle", name, json!({})))
}

#[track_caller]
fn streams(code: i32, line: &str) -> [String; 2] {
    let mut command = cluster().kitbag(line);
    let output = command.env("KITBAG_PASSWORD", "right").output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert_eq!(output.status.code(), Some(code), "{line}\n{out}{err}");
    [out, err]
}

#[test]
fn render_takes_a_chart_as_helm_is_told_it() {
    let (t, server) = (Test::start("as-helm"), WebServer::start());
    for version in ["v1.0.0", "1.9.0+b", "1.10.0", "2.0.0-rc.1"] {
        serve_chart(&t, &server, version, &format!("is-{version}."));
    }
    let registry = format!("oci://{}/as-helm", cluster().plane.registry());
    helm(
        &server,
        &["push", "shop-1.10.0.tgz", &registry, "--plain-http"],
    );
    let (repo, login) = (
        format!("shop --repo {}", server.url("private")),
        "--username ann --password right",
    );
    for (words, expected) in [
        (format!("{repo} {login}"), "is-1.10.0."),
        (format!("{repo} {login} --version 1.0.0"), "is-v1.0.0."),
        (format!("{repo} {login} --version ~1.9"), "is-1.9.0+b."),
        (
            format!("{repo} {login} --version >=1.0.0-0"),
            "is-2.0.0-rc.1.",
        ),
        (
            format!("{} {login}", server.url("private/shop-v1.0.0.tgz")),
            "is-v1.0.0.",
        ),
    ] {
        let line = format!("template {words}");
        assert_has(
            &helm(&server, &line.split(' ').collect::<Vec<_>>()),
            &[expected],
        );
        assert_has(&kitbag(0, &format!("render {words}")), &[expected]);
    }
    assert_has(
        &kitbag(0, &format!("render {registry}/shop --version 1.10.0")),
        &["is-1.10.0."],
    );

    assert_has(
        &kitbag(0, &format!("render {repo} --username ann")),
        &["is-1.10.0."],
    );

    for (directory, size) in [("huge", (128 << 20) + 1), ("dense", (32 << 20) + 1)] {
        let directory = server.directory().join(directory);
        fs::create_dir(&directory).unwrap();
        File::create(directory.join("index.yaml"))
            .unwrap()
            .set_len(size)
            .unwrap();
    }
    let archive = server.url("shop-1.10.0.tgz");
    for (words, expected) in [
        (repo.clone(), "wants credentials, and none are given"),
        (
            format!("shop --repo {}", server.url("huge")),
            "the limit of 128 MiB",
        ),
        (
            format!("shop --repo {}", server.url("dense")),
            "the limit of 32 MiB",
        ),
        (format!("{archive} --version 1"), "--version needs --repo"),
        (
            server.url("endless/a.tgz --registry-timeout 20s"),
            "is not a .tgz or .tar archive",
        ),
        (
            format!("{archive} --max-bundle-size 10"),
            "--max-bundle-size",
        ),
        (
            format!("{repo} {login} --max-bundle-files 1"),
            "--max-bundle-files",
        ),
        (
            format!("{archive} --digest sha256:{}", "0".repeat(64)),
            "does not match",
        ),
        (
            format!("{repo} --branch main"),
            "--branch needs a git repository",
        ),
        (
            format!("shop --repo {registry}"),
            "a chart in a registry is oci://",
        ),
        ("ftp://127.0.0.1/a.tgz".into(), "a source's URL starts with"),
    ] {
        assert_has(&kitbag(1, &format!("render {words}")), &[expected]);
    }
}

#[test]
fn install_pins_what_it_saw_and_keeps_a_login_for_its_server_only() {
    let (t, server, other) = (
        Test::start("from-repo"),
        WebServer::start(),
        WebServer::start(),
    );
    serve_chart(&t, &server, "1.0.0", "first");
    let auth = auth(&t, "right");
    let secret = auth["auth"]["secret"]["name"].as_str().unwrap();
    let words = format!(
        "from-repo shop --repo {} --username ann --password right",
        server.url("private")
    );
    let source = || installed_bundle(&t, "from-repo")["spec"]["source"].take();
    kitbag(
        0,
        &format!("install {words} -n from-repo --pull-secret {secret}"),
    );
    assert_eq!(kitbag(0, &format!("diff {words}")), "");

    serve_chart(&t, &server, "1.1.0", "second");
    assert_has(&kitbag(1, &format!("diff {words}")), &["+  key: second"]);
    kitbag(0, &format!("install {words}"));
    assert_eq!(value(&t, "shop"), "second");
    assert_eq!(
        source(),
        chart(
            &server.url("private"),
            with(auth, json!({"version": "1.1.0"}))
        )
    );

    let (digest, url) = (
        serve_archive(&t, &other, "a.tgz", &config_map("shop", "third")),
        other.url("a.tgz"),
    );
    let with_login = url.replace("://", "://ann:right@");
    assert_has(
        &kitbag(1, &format!("install from-repo {with_login}")),
        &["a login in the URL"],
    );
    assert_has(
        &kitbag(1, &format!("install from-repo {url} --verify-secret keys")),
        &["only images are signed"],
    );
    kitbag(0, &format!("install from-repo {url} --replace"));
    assert_eq!(value(&t, "shop"), "third");
    assert_eq!(source(), http(&url, json!({"digest": digest})));
    kitbag(0, "uninstall from-repo");
}

#[test]
fn install_follows_the_same_content_to_another_source() {
    let (t, server) = (Test::start("rehomed"), WebServer::start());
    let digest = serve_archive(&t, &server, "a.tgz", &config_map("a", ""));
    fs::copy(
        server.directory().join("a.tgz"),
        server.directory().join("b.tgz"),
    )
    .unwrap();
    let install = |words: &str| {
        let line = format!("install rehomed {} -n rehomed", server.url(words));
        let [_, said] = streams(0, &line);
        (
            installed_bundle(&t, "rehomed")["spec"]["source"].take(),
            said,
        )
    };
    let at = |path| http(&server.url(path), json!({"digest": digest}));
    let (source, _) = install("a.tgz --insecure-skip-tls-verify");
    assert_eq!(source["http"]["auth"]["insecureSkipVerify"], true);
    let (source, said) = install("a.tgz");
    assert_eq!(source, at("a.tgz"));
    assert!(!said.contains("warning"), "{said}");

    let (source, said) = install("b.tgz?raw=1 --public-query --username ann");
    assert_eq!(source, at("b.tgz?raw=1"));
    assert_has(&said, &["with --pull-secret"]);
    assert_eq!(install("a.tgz?raw=1").0, at("a.tgz?raw=1"));

    for source in [
        server.url("b.tgz?token=t0ken"),
        format!("{} --dry-run", server.url("b.tgz?token=t0ken")),
        format!("shop --repo {}", server.url("?token=t0ken")),
    ] {
        let said = kitbag(1, &format!("install rehomed {source}"));
        assert_has(&said, &["query would be stored", "--public-query"]);
        assert!(!said.contains("t0ken"), "{said}");
    }
    assert!(
        !t.kubectl(&["get", "bundles", "-ojson"])
            .contains("b.tgz?token")
    );
    kitbag(0, "uninstall rehomed");
}

#[test]
fn install_keeps_the_bundle_for_an_image_under_another_name() {
    let t = Test::start("retagged");
    let directory = t.plain_directory(&[&config_map("a", "")]);
    let bundles = ["stable", "latest"].map(|tag| {
        let reference = t.reference(tag);
        t.push(&directory, &reference);
        kitbag(
            0,
            &format!("install retagged oci://{reference} -n retagged"),
        );
        installed_bundle(&t, "retagged")["metadata"]["uid"].take()
    });
    assert_eq!(bundles[0], bundles[1]);
    kitbag(0, "uninstall retagged");
}
