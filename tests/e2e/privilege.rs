//! Tests how the controller acts as a service account.

use kitbag_test_support::assert_has;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::{Value, json};

/// Makes the account `deployer`, and returns its Role.
fn deployer(t: &Test, resources: &[&str], verbs: &[&str]) -> Value {
    let rights = role("Role", "deployer", resources, verbs);
    for object in [
        &service_account("deployer"),
        &rights,
        &binding(&rights, &t.name, "deployer"),
    ] {
        t.create(object);
    }
    rights
}

fn grant(t: &Test, resources: &[&str], verbs: &[&str]) {
    let rights = role("Role", "deployer", resources, verbs);
    t.edit(&rights, "kubectl", json!({"rules": rights["rules"]}));
}

#[test]
fn a_refusal_lists_every_missing_permission_and_writes_nothing() {
    let t = Test::start("rights");
    deployer(&t, &["configmaps"], &["*"]);
    let (map, web) = (config_map("a", ""), deployment("web", 1));
    let app = t.install(
        &t.bundle(&[&map, &web, &secret("a", "")]),
        json!({"serviceAccountName": "deployer"}),
    );
    app.says("system:serviceaccount:rights:deployer is forbidden to: create deployments.apps in rights, create secrets in rights");
    app.unready("InstallFailed");
    assert!(!t.has(&map));
    grant(&t, &["configmaps", "deployments", "secrets"], &["*"]);
    app.wait_ready_with_kubelet();
}

#[test]
fn lookups_and_config_from_have_only_the_accounts_rights() {
    let t = Test::start("peek");
    deployer(&t, &["configmaps"], &["*"]);
    t.create(&secret("private", "a: 1"));
    let chart = t.chart(&[&config_map(
        "a",
        "{{ (lookup `v1` `Secret` `peek` `private`).data.key }}",
    )]);
    let app = t.install(&chart, json!({"serviceAccountName": "deployer"}));
    assert_has(&app.unready("RenderFailed"), &["lookup", "forbidden"]);
    app.set(json!({"configFrom": [{"secretRef": {"name": "private", "key": "key"}}]}));
    assert_has(&app.unready("RenderFailed"), &["configFrom", "forbidden"]);
}

#[test]
fn a_prune_that_is_refused_stays_in_the_inventory_and_is_retried() {
    let t = Test::start("undeletable");
    deployer(&t, &["configmaps"], &["create", "patch"]);
    let old = config_map("old", "");
    let app = t.install(
        &t.bundle(&[&old]),
        json!({"serviceAccountName": "deployer"}),
    );
    app.ready();
    app.upgrade(&t.bundle(&[&config_map("new", "")]));
    assert_has(
        &app.unready("UpgradeFailed"),
        &["delete ConfigMap undeletable/old", "forbidden"],
    );
    assert_eq!(app.status()["objectCount"], 2);
    grant(&t, &["configmaps"], &["*"]);
    app.ready();
    assert!(!t.has(&old));
}

#[test]
fn with_the_account_gone_an_uninstall_waits_for_orphan() {
    let t = Test::start("departed");
    deployer(&t, &["configmaps"], &["*"]);
    let map = config_map("a", "");
    let app = t.install(
        &t.bundle(&[&map]),
        json!({"serviceAccountName": "deployer"}),
    );
    app.ready();
    t.delete(&service_account("deployer"));
    app.delete();
    assert_has(
        &app.unready("DeletionFailed"),
        &[
            "ServiceAccount departed/deployer is not found",
            "deletionPolicy: Orphan",
        ],
    );
    app.event("Warning DeletionFailed");
    app.set(json!({"deletionPolicy": "Orphan"}));
    app.gone();
    t.wait_for_probe_install();
    assert!(t.has(&map));
}

#[test]
fn the_controller_can_require_an_account_and_post_an_event_for_each_object() {
    let t = Test::alone("required");
    cluster().start_controller(&["--require-service-account", "--object-events"]);
    deployer(&t, &["configmaps"], &["*"]);
    let map = config_map("a", "");
    let app = t.install(&t.bundle(&[&map]), json!({}));
    assert_has(
        &app.unready("InstallFailed"),
        &["serviceAccountName", "--require-service-account"],
    );
    assert!(!t.has(&map));
    app.set(json!({"serviceAccountName": "deployer"}));
    app.event("Normal ObjectCreated: ConfigMap required/a");
    app.uninstall();
    app.event("Normal ObjectDeleted: ConfigMap required/a");
}
