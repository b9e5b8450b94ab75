//! Tests the deletion of a BundleDeployment whose objects still have rukpak's ownerReference to it.

use kitbag_test_support::api::MERGE;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, until};
use serde_json::{Value, json};

use super::{owned, rukpaks_labels, rukpaks_release};
use crate::deployment::{Deployment, image, manifest};

/// Creates a BundleDeployment that never becomes Ready, because its image is missing.
fn stuck<'a>(t: &'a Test, finalizers: &[&str]) -> Deployment<'a> {
    let name = t.unique();
    let source = image(&t.reference("1.0.0"));
    let spec =
        json!({"provisionerClassName": "plain", "installNamespace": t.name, "source": source});
    let metadata = json!({"metadata": {"finalizers": finalizers}});
    t.create(&with(manifest(&name, spec), metadata));
    Deployment::named(t, &name)
}

fn install(app: &Deployment, object: &Value) -> Value {
    let labels = rukpaks_labels(app.name());
    app.t.create(&owned(object, &app.get(), true, &labels))
}

/// Installs data in each of its forms, and returns all the objects.
fn install_data(app: &Deployment) -> Vec<Value> {
    let name = app.name();
    let database = json!({"spec": deployment(name, 1)["spec"]});
    let mut objects = [
        object("apps/v1", "StatefulSet", name, database),
        crd(name),
        widget(name, "database"),
        claim(name),
        secret(name, "password"),
        namespace(name),
    ]
    .map(|object| install(app, &object))
    .to_vec();
    for (index, owner) in [objects[0].clone(), objects[2].clone()].iter().enumerate() {
        let data = owned(&claim(&format!("{name}-{index}")), owner, true, &json!({}));
        objects.push(app.t.create(&data));
    }
    objects
}

#[test]
fn data_outlives_a_deployment_that_was_never_ready_however_it_is_deleted() {
    let t = Test::alone("bd-owners");
    cluster().kill_controller();
    let rukpaks = "core.rukpak.io/delete-cached-bundle";
    // The second comes from a rukpak that had no finalizer. The third has been reconciled by a
    // kitbag that left rukpak's ownerReferences in place.
    let apps = [
        &[rukpaks][..],
        &[],
        &["core.rukpak.io/uninstall"],
        &[rukpaks],
    ]
    .map(|it| stuck(&t, it));
    let objects: Vec<_> = apps.iter().flat_map(install_data).collect();
    let release = t.create(&rukpaks_release(&apps[2].get()));
    apps[3].delete(&["--wait=false"]);

    cluster().start_controller(&[]);
    for (app, cascade) in apps.iter().zip(["background", "foreground", "foreground"]) {
        app.has("Unpacked", false, "UnpackFailed");
        app.delete(&[&format!("--cascade={cascade}")]);
    }
    apps[3].gone();
    t.wait(&release, Value::is_null);
    for object in &objects {
        assert!(t.has(object), "{} is gone", t.path(object));
        let owners = t.get(object)["metadata"]["ownerReferences"].to_string();
        assert!(!owners.contains("BundleDeployment"), "{owners}");
    }
}

#[test]
fn a_deletion_waits_for_an_object_that_cannot_be_taken_over() {
    let t = Test::alone("bd-refusing");
    cluster().kill_controller();
    let app = stuck(&t, &[]);
    let data = install(&app, &claim(&t.name));
    t.create(&rukpaks_release(&app.get()));
    let version = "admissionregistration.k8s.io/v1";
    let rule = json!({"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["persistentvolumeclaims"], "resourceNames": [t.name]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    t.create(&object(
        version,
        "ValidatingAdmissionPolicy",
        &t.name,
        json!({"spec": spec}),
    ));
    let spec = json!({"policyName": t.name, "validationActions": ["Deny"]});
    let binding = t.create(&object(
        version,
        "ValidatingAdmissionPolicyBinding",
        &t.name,
        json!({"spec": spec}),
    ));
    until("the policy is in force", || {
        let path = format!("{}?dryRun=All", t.path(&data));
        cluster()
            .api
            .send("PATCH", &path, MERGE, &json!({}))
            .is_err()
    });

    cluster().start_controller(&[]);
    app.instance.event("Warning TakeoverUnfinished");
    app.has("Unpacked", false, "UnpackFailed");
    app.delete(&["--wait=false"]);
    // A controller that starts in the middle still knows what is left to do.
    cluster().start_controller(&[]);
    let message = app.has("Ready", false, "ReconcileFailed");
    assert_has(
        &message,
        &["rukpak's ownerReference", "PersistentVolumeClaim"],
    );
    t.delete(&binding);
    app.gone();
    assert!(t.has(&data) && t.get(&data)["metadata"]["ownerReferences"].is_null());
}
