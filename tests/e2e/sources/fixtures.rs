//! Makes content for each kind of source, and the Bundles and Secrets that name it.

use std::fs;
use std::process::Command;

use kitbag_harness::registry::Registry;
use kitbag_harness::tools;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::server::WebServer;

pub fn bundle(t: &Test, class: &str, source: Value) -> String {
    let name = t.unique();
    let spec = json!({"provisionerClassName": class, "source": source});
    t.create(&ours("Bundle", &name, spec));
    name
}

/// Waits until the Bundle is unpacked, and returns its status.
#[track_caller]
pub fn unpacked(t: &Test, bundle: &str) -> Value {
    let is_unpacked = |live: &Value| live["status"]["phase"] == "Unpacked";
    t.wait(&ours("Bundle", bundle, json!({})), is_unpacked)["status"].take()
}

/// Returns the value in the ConfigMap of this name, or null.
pub fn value(t: &Test, name: &str) -> Value {
    t.get(&config_map(name, ""))["data"]["key"].clone()
}

pub fn http(url: &str, rest: Value) -> Value {
    json!({"type": "http", "http": with(json!({"url": url}), rest)})
}

pub fn chart(repository: &str, rest: Value) -> Value {
    let helm = json!({"repository": repository, "chart": "shop"});
    json!({"type": "helm", "helm": with(helm, rest)})
}

/// Returns a source of ConfigMaps, each given as a name and a path.
pub fn maps(maps: &[(&str, &str)]) -> Value {
    let entry = |(name, path): &(&str, &str)| json!({"configMap": {"name": name}, "path": path});
    json!({"type": "configMaps", "configMaps": maps.iter().map(entry).collect::<Vec<_>>()})
}

pub fn in_system(kind: &str, name: &str, rest: Value) -> Value {
    placed(object("v1", kind, name, rest), "kitbag-system")
}

/// Returns an immutable ConfigMap whose one file, NAME.yaml, holds this object.
pub fn map_of(name: &str, object: &Value) -> Value {
    let file = format!("{}.yaml", object["metadata"]["name"].as_str().unwrap());
    let rest = json!({"immutable": true, "data": {file: object.to_string()}});
    in_system("ConfigMap", name, rest)
}

/// Makes a Secret with credentials for ann, and returns the field of a source that names it.
pub fn auth(t: &Test, password: &str) -> Value {
    let (name, login) = (t.unique(), json!({"username": "ann", "password": password}));
    t.create(&in_system("Secret", &name, json!({"stringData": login})));
    json!({"auth": {"secret": {"name": name}}})
}

/// Serves a plain bundle of one object under this name, and returns its digest.
pub fn serve_archive(t: &Test, server: &WebServer, name: &str, object: &Value) -> String {
    let mut tar = Command::new("tar");
    tar.arg("-czf").arg(server.directory().join(name));
    tools::output(
        tar.arg("-C")
            .arg(t.plain_directory(&[object]))
            .arg("manifests"),
    )
    .unwrap();
    digest_of(server, name)
}

pub fn digest_of(server: &WebServer, name: &str) -> String {
    let content = fs::read(server.directory().join(name)).unwrap();
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

/// Runs Helm in the server's directory.
pub fn helm(server: &WebServer, args: &[&str]) -> String {
    let mut helm = tools::command("helm").unwrap();
    helm.current_dir(server.directory()).args(args);
    helm.env("KUBECONFIG", cluster().plane.kubeconfig());
    for home in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
        helm.env(home, server.directory().join(".helm"));
    }
    tools::output(&mut helm).unwrap()
}

/// Has Helm pack and index a chart `shop` whose ConfigMap `shop` holds this value.
pub fn serve_chart(t: &Test, server: &WebServer, version: &str, value: &str) {
    let manifest = format!("{{apiVersion: v2, name: shop, version: {version}}}");
    let template = format!("{:#}", config_map("shop", value));
    let directory = t.directory(&[("Chart.yaml", &manifest), ("templates/a.yaml", &template)]);
    helm(server, &["package", directory.to_str().unwrap()]);
    helm(server, &["repo", "index", "."]);
}

/// Starts a registry that requires the password `right`, and gives that to the test's pushes.
pub fn private_registry(t: &Test) -> Registry {
    let registry = Registry::with_auth("ann", "right").unwrap();
    let docker = cluster().plane.path(format!("docker-{}", t.name));
    fs::create_dir(&docker).unwrap();
    let config = docker_config(registry.address(), "right");
    fs::write(docker.join("config.json"), config).unwrap();
    registry
}

pub fn pull_secret(name: &str, registry: &str, password: &str) -> Value {
    let data = json!({".dockerconfigjson": docker_config(registry, password)});
    in_system("Secret", name, json!({"stringData": data}))
}

fn docker_config(registry: &str, password: &str) -> String {
    json!({"auths": {registry: {"username": "ann", "password": password}}}).to_string()
}
