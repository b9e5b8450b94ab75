//! The fields of a source that say which certificates to accept.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use kitbag_harness::registry::Registry;
use kitbag_harness::tools;
use serde_json::{Value, json};

use super::commands::{installed_bundle, kitbag};
use super::fails_for_good;
use super::fixtures::*;
use super::server::WebServer;
use crate::support::objects::*;
use crate::support::test::Test;

/// A registry with a certificate from a new CA, and the file of that CA.
fn registry(t: &Test) -> (Registry, PathBuf) {
    let folder = t.folder(&[("ca.pem", "")]);
    let leaf = " -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for (name, options) in [("ca", ""), ("server", leaf)] {
        let line = format!(
            "req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem{options}"
        );
        tools::output(
            Command::new("openssl")
                .current_dir(&folder)
                .args(line.split(' ')),
        )
        .unwrap();
    }
    let tls = json!({"certificate": folder.join("server.pem"), "key": folder.join("server.key")});
    let registry = Registry::with_config("", &format!("tls: {tls}")).unwrap();
    (registry, folder.join("ca.pem"))
}

#[test]
fn a_private_ca_is_trusted_where_a_source_says_so() {
    let t = Test::start("own-ca");
    let folder = t.plain_folder(&[&config_map("a", "")]);
    let (registry, authority) = registry(&t);
    let reference = format!("{}/app:1.0.0", registry.address());
    let push = format!("push {} oci://{reference}", folder.display());
    kitbag(0, &format!("{push} --ca-file {}", authority.display()));

    let image = |fields| {
        let image = with(json!({"ref": reference}), fields);
        bundle(&t, "plain", json!({"type": "image", "image": image}))
    };
    let pem = fs::read_to_string(&authority).unwrap();
    let trusting = image(json!({"certificateData": pem}));
    t.install_as("own-ca", &trusting, json!({})).ready();
    let install = format!(
        "install own-ca oci://{reference} --ca-file {}",
        authority.display()
    );
    kitbag(0, &install);
    assert_eq!(installed_bundle(&t, "own-ca")["metadata"]["name"], trusting);
    unpacked(&t, &image(json!({"insecureSkipTLSVerify": true})));
    fails_for_good(&t, &image(json!({})), "certificate is not trusted");
    fails_for_good(
        &t,
        &image(json!({"certificateData": "x"})),
        "certificateData: it holds no PEM",
    );

    let server = WebServer::start();
    let index = format!("entries: {{shop: [{{version: 1.0.0, urls: ['oci://{reference}']}}]}}");
    fs::write(server.folder().join("index.yaml"), index).unwrap();
    let careless = chart(
        &server.url(""),
        json!({"auth": {"insecureSkipVerify": true}}),
    );
    fails_for_good(
        &t,
        &bundle(&t, "plain", careless),
        "certificate is not trusted",
    );

    // To a web client, a layer is an archive at a URL.
    let mut crane = tools::command("crane").unwrap();
    let manifest = tools::output(crane.args(["manifest", "--insecure", &reference]));
    let manifest: Value = serde_json::from_str(&manifest.unwrap()).unwrap();
    let layer = manifest["layers"][0]["digest"].as_str().unwrap();
    let url = format!("https://{}/v2/app/blobs/{layer}", registry.address());
    let archive = |auth| bundle(&t, "plain", http(&url, json!({"auth": auth})));
    t.create(&in_system(
        "Secret",
        "own-ca",
        json!({"stringData": {"ca.crt": pem}}),
    ));
    unpacked(&t, &archive(json!({"secret": {"name": "own-ca"}})));
    unpacked(&t, &archive(json!({"insecureSkipVerify": true})));
    unpacked(
        &t,
        &archive(json!({"secret": {"insecureSkipVerify": true}})),
    );
    fails_for_good(
        &t,
        &archive(json!({"insecureSkipVerify": false})),
        "certificate is not trusted",
    );
}
