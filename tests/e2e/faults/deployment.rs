//! The requests for a BundleDeployment fail.

use kitbag_test_support::invariants::condition;
use kitbag_test_support::objects::{config_map, deployment, namespace, object, placed, with};
use kitbag_test_support::until;
use serde_json::{Value, json};

use super::cluster::{FaultCluster, instance_path, is, object_path};
use super::proxy::Fault;

/// Creates a BundleDeployment of the image of this name, and returns its path.
fn deploy(cluster: &FaultCluster, name: &str, spec: Value) -> String {
    let image = json!({"ref": format!("{}/{name}:1.0.0", cluster.registry.address)});
    let usual = json!({"installNamespace": name, "source": {"type": "image", "image": image}});
    let (version, kind) = ("core.rukpak.io/v1alpha2", "BundleDeployment");
    cluster.create(&object(
        version,
        kind,
        name,
        json!({"spec": with(usual, spec)}),
    ));
    format!("/apis/{version}/bundledeployments/{name}")
}

#[test]
fn a_deployment_stays_installed_while_the_record_cannot_be_read() {
    let mut cluster = FaultCluster::take();
    let name = cluster.new_name();
    let web = deployment("web", 1).to_string();
    cluster.bundle(&name, "plain", &[("manifests/web.yaml", &web)]);
    let path = deploy(
        &cluster,
        &name,
        json!({"provisionerClassName": "plain", "timeout": "1s"}),
    );
    let message =
        |path: &str| condition(&cluster.api.get(path)["status"], "Ready")["message"].clone();
    // Only the record tells that a rollout which never became healthy was applied in full.
    until("the rollout has timed out", || {
        let instance = instance_path(&name);
        cluster.api.get(&instance)["status"]["phase"] == "Error"
            && message(&path) == message(&instance)
    });
    assert!(is(&cluster.api.get(&path), "Installed"));

    let position = cluster.proxy.position();
    (cluster.proxy).inject(|call| {
        (!call.is_write() && call.path.ends_with(".record")).then_some(Fault::Refuse(500))
    });
    cluster.patch(&path, json!({"metadata": {"labels": {"team": "a"}}}));
    until("it tries again", || {
        cluster.proxy.faulted(position).len() >= 5
    });
    assert!(is(&cluster.api.get(&path), "Installed"));
    cluster.proxy.clear_faults();
    cluster.delete(&path);
    until("it is gone", || cluster.api.get(&path).is_null());
}

#[test]
fn a_deployment_is_not_installed_for_a_spec_whose_config_cannot_be_read_yet() {
    let mut cluster = FaultCluster::take();
    let name = cluster.new_name();
    let chart = ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    let template = config_map("a", "{{ .Values.a }}").to_string();
    cluster.bundle(&name, "helm", &[chart, ("templates/a.yaml", &template)]);
    cluster.create(&namespace(&name));
    cluster.create(&placed(config_map("values", "a: 1"), &name));
    let from = json!([{"configMapRef": {"name": "values", "key": "key"}}]);
    let path = deploy(
        &cluster,
        &name,
        json!({"provisionerClassName": "helm", "configFrom": from}),
    );
    until("it is ready", || is(&cluster.api.get(&path), "Ready"));

    (cluster.proxy).inject(|call| call.path.ends_with("/values").then_some(Fault::Refuse(503)));
    cluster.patch(&path, json!({"spec": {"config": {"a": 2}}}));
    until("it says why it waits", || {
        let live = cluster.api.get(&path);
        (condition(&live["status"], "Ready").to_string()).contains("configFrom")
    });
    assert!(!is(&cluster.api.get(&path), "Installed"));
    cluster.proxy.clear_faults();
    until("it is installed", || {
        is(&cluster.api.get(&path), "Installed")
    });
    assert_eq!(
        cluster.api.get(&object_path(&name, "configmaps/a"))["data"]["key"],
        "2"
    );
    cluster.delete(&path);
    until("it is gone", || cluster.api.get(&path).is_null());
}
