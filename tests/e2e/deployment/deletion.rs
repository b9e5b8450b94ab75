//! Tests each way of deleting a BundleDeployment.

use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, kubelet};
use serde_json::{Value, json};

use super::{Deployment, LABEL, condition, image, pushed};

#[test]
fn a_deployment_deleted_in_the_foreground_keeps_its_operator_until_the_resources_are_gone() {
    let t = Test::start("bd-foreground");
    let (resource, operator, data) = (
        widget(&t.name, "a"),
        deployment("operator", 1),
        claim("data"),
    );
    let source = pushed(&t, &[&crd(&t.name), &resource, &operator, &data]);
    let app = Deployment::create(&t, source, json!({}));
    app.instance.wait_ready_with_kubelet();
    let finalizers = |names: Value| json!({"metadata": {"finalizers": names}});
    t.edit(&resource, "operator", finalizers(json!(["bd.test/clean"])));

    app.delete(&["--cascade=foreground", "--wait=false"]);
    t.wait(&app.object, |live| {
        let says = condition(live, "Ready")["message"].to_string();
        live["metadata"]["finalizers"] == json!(["core.rukpak.io/uninstall"])
            && says.contains("Widget")
    });
    assert!(t.has(&operator) && !t.has(&resource));
    t.edit(&resource, "operator", finalizers(Value::Null));
    app.gone();
    assert!(app.instance.get().is_null() && app.bundles().is_empty());
    assert!(!t.has(&operator) && t.has(&data));
}

#[test]
fn a_stuck_deletion_takes_the_way_out_from_the_deployment_or_the_instance() {
    let t = Test::alone("bd-stuck");
    let orphan = json!({"deletionPolicy": "Orphan"});
    for place in ["deployment", "instance", "cascade", "unseen"] {
        let (hook, shop) = (hook(job(place), "pre-delete"), config_map(place, ""));
        let reference = t.reference("1.0.0");
        t.push(
            &t.chart_directory(&format!("{hook:#}\n---\n{shop:#}")),
            &reference,
        );
        let app = Deployment::create(
            &t,
            image(&reference),
            json!({"provisionerClassName": "helm"}),
        );
        app.ready();
        app.delete(&["--wait=false"]);
        t.set_status(&hook, kubelet::failed_job());
        assert_has(
            &app.has("Ready", false, "HookFailed"),
            &["deletionPolicy: Orphan"],
        );
        match place {
            "deployment" => app.set(orphan.clone()),
            "instance" => app.instance.set(orphan.clone()),
            "cascade" => app.delete(&["--cascade=orphan"]),
            _ => {
                cluster().kill_controller();
                app.delete(&["--cascade=orphan", "--wait=false"]);
                t.wait(&app.object, |live| {
                    live["metadata"]["finalizers"][1].is_null()
                });
                cluster().start_controller(&[]);
            }
        }
        app.gone();
        assert!(t.has(&shop) && app.instance.get().is_null());
    }
}

#[test]
fn deletions_that_the_controller_was_down_for_keep_their_meaning() {
    let t = Test::alone("bd-down");
    let maps = ["cascade", "policy", "usual"].map(|name| config_map(name, ""));
    let apps = (maps.each_ref()).map(|map| Deployment::create(&t, pushed(&t, &[map]), json!({})));
    apps.iter().for_each(|app| drop(app.ready()));
    let [by_cascade, by_policy, usual] = &apps;
    let bundle = ours("Bundle", &by_cascade.bundles()[0], json!({}));

    cluster().kill_controller();
    by_cascade.delete(&["--cascade=orphan", "--wait=false"]);
    by_policy.set(json!({"deletionPolicy": "Orphan"}));
    by_policy.delete(&["--wait=false"]);
    // One Bundle without the ownerReference is no sign of an orphaning.
    let spec = json!({"provisionerClassName": "plain", "image": t.reference("1")});
    let labels = json!({"metadata": {"labels": {LABEL: usual.name()}}});
    t.create(&with(ours("Bundle", &t.unique(), spec), labels));
    usual.delete(&["--wait=false"]);
    t.wait(&by_cascade.object, |live| {
        live["metadata"]["finalizers"] == json!(["core.rukpak.io/uninstall"])
    });
    cluster().start_controller(&[]);
    apps.iter().for_each(Deployment::gone);

    assert_eq!(maps.each_ref().map(|map| t.has(map)), [true, true, false]);
    assert!(by_policy.instance.get().is_null() && usual.instance.get().is_null());
    by_cascade.instance.ready();
    assert!(by_cascade.instance.get()["metadata"]["labels"][LABEL].is_null() && t.has(&bundle));
    by_cascade.instance.uninstall();
}

#[test]
fn a_missed_orphaning_is_honoured_even_if_the_bundles_are_deleted_too() {
    let t = Test::alone("bd-bare");
    let map = config_map("a", "");
    let app = Deployment::create(&t, pushed(&t, &[&map]), json!({}));
    app.ready();
    let bundle = ours("Bundle", &app.bundles()[0], json!({}));
    cluster().kill_controller();
    app.delete(&["--cascade=orphan", "--wait=false"]);
    t.wait(&app.object, |live| {
        live["metadata"]["finalizers"][1].is_null()
    });
    t.delete(&bundle);
    cluster().start_controller(&[]);
    app.gone();
    assert!(t.has(&map));
    app.instance.uninstall();
}
