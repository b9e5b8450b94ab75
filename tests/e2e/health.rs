//! Tests health, timeouts, waves and dependencies.

use kitbag_test_support::assert_has;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::json;

const WAVE: &str = "core.rukpak.io/wave";

#[test]
fn the_conditions_follow_health_through_an_install_a_loss_and_an_upgrade() {
    let t = Test::start("phases");
    let web = deployment("web", 2);
    let app = t.install(&t.versioned("1.9.5", &[&web]), json!({}));
    app.installed();
    let status = app.reaches("Deploying", "FTF");
    assert_eq!(
        json!([status["targetVersion"], status["observedVersion"]]),
        json!(["1.9.5", null])
    );
    t.make_healthy(&web);
    app.reaches("Deployed", "TFF");

    t.set_status(&web, json!({"availableReplicas": 1}));
    app.reaches("Deployed", "TFT");
    assert_has(
        &app.unready("Unhealthy"),
        &["Deployment phases/web: 1 of 2 pods available"],
    );
    t.make_healthy(&web);
    app.reaches("Deployed", "TFF");

    let next = t.versioned("v1.10.0", &[&deployment("web", 3)]);
    app.upgrade(&next);
    app.wait(|status| status["installedBundleName"] == next);
    let status = app.reaches("Upgrading", "TTF");
    assert_eq!(
        json!([status["targetVersion"], status["observedVersion"]]),
        json!(["v1.10.0", "1.9.5"])
    );
    t.make_healthy(&web);
    assert_eq!(app.reaches("Deployed", "TFF")["observedVersion"], "v1.10.0");
    app.event("Normal UpgradeStarted");
    app.event("Normal UpgradeSucceeded");
}

#[test]
fn a_rollout_that_times_out_is_degraded_and_still_recovers() {
    let t = Test::start("slow");
    let app = t.install(
        &t.bundle(&[&deployment("web", 1)]),
        json!({"timeout": "1s"}),
    );
    app.reaches("Error", "FFT");
    app.says("timed out after 1s: Deployment slow/web");
    app.unready("Unhealthy");
    app.installed();
    app.wait_ready_with_kubelet();
}

#[test]
fn a_later_wave_waits_for_health_and_for_a_job_to_end() {
    let t = Test::start("waves");
    let migration = annotated(job("migrate"), WAVE, "-1");
    let (web, last) = (
        deployment("web", 1),
        annotated(config_map("last", ""), WAVE, "10"),
    );
    let app = t.install(&t.bundle(&[&last, &web, &migration]), json!({}));
    t.set_status(
        &migration,
        json!({"startTime": "2026-01-01T00:00:00Z", "active": 1}),
    );
    app.says("Job waves/migrate: it is running");
    assert!(!t.has(&web));
    t.set_status(
        &migration,
        with(
            kitbag_test_support::kubelet::healthy("Job", &migration),
            json!({"active": 0}),
        ),
    );
    app.says("Deployment waves/web");
    assert!(!t.has(&last));
    app.has("Installed", false, "Progressing");
    t.make_healthy(&web);
    app.ready();
    assert!(t.has(&last));
}

#[test]
fn a_claim_that_waits_for_its_first_consumer_blocks_nothing() {
    let t = Test::start("consumer");
    let class = json!({"provisioner": "a.test/disk", "volumeBindingMode": "WaitForFirstConsumer"});
    t.create(&object(
        "storage.k8s.io/v1",
        "StorageClass",
        "consumer",
        class,
    ));
    let (data, web) = (
        with(
            claim("data"),
            json!({"spec": {"storageClassName": "consumer"}}),
        ),
        annotated(deployment("web", 1), WAVE, "1"),
    );
    let app = t.install(&t.bundle(&[&data, &web]), json!({}));
    t.make_healthy(&web);
    app.ready();
    t.edit(
        &data,
        "scheduler",
        annotated(json!({}), "volume.kubernetes.io/selected-node", "a"),
    );
    app.says("PersistentVolumeClaim consumer/data: it is not bound");
}

#[test]
fn a_custom_resource_is_judged_by_its_conditions_or_by_a_check() {
    let t = Test::start("custom");
    let resource = widget("custom", "a");
    let app = t.install(&t.bundle(&[&crd("custom"), &resource]), json!({}));
    app.ready();
    t.set_status(
        &resource,
        json!({"conditions": [{"type": "Ready", "status": "False", "message": "no quorum"}]}),
    );
    assert_has(&app.unready("Unhealthy"), &["Widget custom/a", "no quorum"]);

    let check = |current: &str| json!({"healthChecks": [{"apiVersion": "custom.test/v1", "kind": "Widget", "current": current, "failed": "status.up < 0"}]});
    app.set(check("status.up =="));
    app.says("the health check of Widget: `current`");
    app.set(check("status.up == spec.size"));
    t.set_status(&resource, json!({"up": -1}));
    assert_eq!(app.says("`failed` holds")["objects"][0]["health"], "Failed");
    t.set_status(&resource, json!({"up": 5}));
    app.ready();
}

#[test]
fn a_dependent_installs_after_its_dependency_and_is_deleted_before_it() {
    let t = Test::start("needs");
    let (base, top) = (deployment("base", 1), config_map("top", ""));
    let dependent = t.install(&t.bundle(&[&top]), json!({"dependsOn": ["needs-base"]}));
    assert_has(
        &dependent.unready("DependencyNotReady"),
        &["\"needs-base\" is not found"],
    );
    let dependency = t.install_as("needs-base", &t.bundle(&[&base]), json!({}));
    dependency.installed();
    dependent.says("is not ready");
    assert!(!t.has(&top));
    dependency.wait_ready_with_kubelet();
    dependent.ready();

    dependency.delete();
    assert_eq!(dependency.says(&dependent.name)["phase"], "Deleting");
    assert!(t.has(&base));
    dependent.uninstall();
    dependency.gone();
    assert!(!t.has(&base));
}

#[test]
fn a_cycle_is_reported_and_blocks_no_deletion() {
    let t = Test::start("cycle");
    let first = t.install_as(
        "cycle-a",
        &t.bundle(&[&config_map("a", "")]),
        json!({"dependsOn": ["cycle-b"]}),
    );
    let second = t.install_as(
        "cycle-b",
        &t.bundle(&[&config_map("b", "")]),
        json!({"dependsOn": ["cycle-a"]}),
    );
    first.says("cycle: cycle-a -> cycle-b -> cycle-a");
    second.has("Degraded", true, "DependencyNotReady");
    second.set(json!({"dependsOn": null}));
    first.ready();
    second.set(json!({"dependsOn": ["cycle-a"]}));
    first.uninstall();
}

#[test]
fn a_dependent_says_that_it_is_installing_before_it_writes_an_object() {
    let t = Test::start("announced");
    let bundle = t.bundle(&[&config_map("settings", "")]);
    let dependency = t.install(&bundle, json!({}));
    dependency.ready();
    let spec = json!({"dependsOn": [dependency.name], "installNamespace": "announced-top"});
    t.install_as("announced-top", &bundle, spec).ready();

    let requests = cluster().requests();
    let first = |part: &str| requests.iter().position(|request| request.contains(part));
    let object = first("create /api/v1/namespaces/announced-top/configmaps");
    assert!(first("/announced-top/status").unwrap() < object.unwrap());
}
