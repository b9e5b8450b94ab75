//! A BundleDeployment whose requests fail.

use serde_json::{Value, json};

use super::proxy::Fault;
use super::rig::{Rig, instance_path, is, object_path};
use crate::support::invariants::condition;
use crate::support::objects::{config_map, deployment, namespace, object, placed, with};
use crate::support::until;

/// Makes a deployment of the image of this name, and returns its path.
fn deploy(rig: &Rig, name: &str, spec: Value) -> String {
    let image = json!({"ref": format!("{}/{name}:1.0.0", rig.registry.address)});
    let usual = json!({"installNamespace": name, "source": {"type": "image", "image": image}});
    let (version, kind) = ("core.rukpak.io/v1alpha2", "BundleDeployment");
    rig.create(&object(
        version,
        kind,
        name,
        json!({"spec": with(usual, spec)}),
    ));
    format!("/apis/{version}/bundledeployments/{name}")
}

#[test]
fn a_deployment_stays_installed_while_the_record_cannot_be_read() {
    let mut rig = Rig::take();
    let name = rig.new_name();
    let web = deployment("web", 1).to_string();
    rig.bundle(&name, "plain", &[("manifests/web.yaml", &web)]);
    let path = deploy(
        &rig,
        &name,
        json!({"provisionerClassName": "plain", "timeout": "1s"}),
    );
    let message = |path: &str| condition(&rig.api.get(path)["status"], "Ready")["message"].clone();
    // Only the record tells that a rollout which never became healthy was applied in full.
    until("the rollout has timed out", || {
        let instance = instance_path(&name);
        rig.api.get(&instance)["status"]["phase"] == "Error" && message(&path) == message(&instance)
    });
    assert!(is(&rig.api.get(&path), "Installed"));

    let mark = rig.proxy.mark();
    (rig.proxy).spoil(|call| {
        (!call.is_write() && call.path.ends_with(".record")).then_some(Fault::Refuse(500))
    });
    rig.patch(&path, json!({"metadata": {"labels": {"team": "a"}}}));
    until("it tries again", || rig.proxy.spoiled(mark).len() >= 5);
    assert!(is(&rig.api.get(&path), "Installed"));
    rig.proxy.heal();
    rig.delete(&path);
    until("it is gone", || rig.api.get(&path).is_null());
}

#[test]
fn a_deployment_is_not_installed_for_a_spec_whose_config_cannot_be_read_yet() {
    let mut rig = Rig::take();
    let name = rig.new_name();
    let chart = ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    let template = config_map("a", "{{ .Values.a }}").to_string();
    rig.bundle(&name, "helm", &[chart, ("templates/a.yaml", &template)]);
    rig.create(&namespace(&name));
    rig.create(&placed(config_map("values", "a: 1"), &name));
    let from = json!([{"configMapRef": {"name": "values", "key": "key"}}]);
    let path = deploy(
        &rig,
        &name,
        json!({"provisionerClassName": "helm", "configFrom": from}),
    );
    until("it is ready", || is(&rig.api.get(&path), "Ready"));

    (rig.proxy).spoil(|call| call.path.ends_with("/values").then_some(Fault::Refuse(503)));
    rig.patch(&path, json!({"spec": {"config": {"a": 2}}}));
    until("it says why it waits", || {
        let live = rig.api.get(&path);
        (condition(&live["status"], "Ready").to_string()).contains("configFrom")
    });
    assert!(!is(&rig.api.get(&path), "Installed"));
    rig.proxy.heal();
    until("it is installed", || is(&rig.api.get(&path), "Installed"));
    assert_eq!(
        rig.api.get(&object_path(&name, "configmaps/a"))["data"]["key"],
        "2"
    );
    rig.delete(&path);
    until("it is gone", || rig.api.get(&path).is_null());
}
