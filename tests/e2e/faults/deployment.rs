//! A BundleDeployment whose requests fail.

use serde_json::json;

use super::proxy::Fault;
use super::rig::{Rig, instance_path, is};
use crate::support::invariants::condition;
use crate::support::objects::{deployment, object};
use crate::support::until;

#[test]
fn a_deployment_stays_installed_while_the_record_cannot_be_read() {
    let mut rig = Rig::take();
    let name = rig.new_name();
    let web = deployment("web", 1).to_string();
    rig.bundle(&name, "plain", &[("manifests/web.yaml", &web)]);
    let image = json!({"ref": format!("{}/{name}:1.0.0", rig.registry.address)});
    let source = json!({"type": "image", "image": image});
    let spec = json!({"provisionerClassName": "plain", "installNamespace": name, "source": source, "timeout": "1s"});
    let (version, kind) = ("core.rukpak.io/v1alpha2", "BundleDeployment");
    rig.create(&object(version, kind, &name, json!({"spec": spec})));
    let path = format!("/apis/{version}/bundledeployments/{name}");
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
