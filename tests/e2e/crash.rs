//! Tests what a restart must not do, and deletions that happen while the controller is down.

use kitbag_test_support::cluster::{cluster, is_write};
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{kubelet, until};
use serde_json::json;

#[test]
fn a_settled_instance_makes_no_request_and_a_restart_writes_nothing() {
    let t = Test::alone("idle");
    t.create(&config_map("values", "a: 1"));
    let objects = [
        &deployment("web", 1),
        &service("web"),
        &secret("login", "{{ randAlphaNum 20 }}"),
        &claim("data"),
        &crd("idle"),
        &widget("idle", "a"),
    ];
    let from = json!([{"configMapRef": {"name": "values", "key": "key"}}]);
    let app = t.install(
        &t.chart(&[&objects[..], &[&hook(job("task"), "post-install")]].concat()),
        json!({"configFrom": from}),
    );
    app.patch(json!({"metadata": {"labels": {"operators.coreos.com/idle": ""}}}));
    app.wait_ready_with_kubelet();
    let settled = t.wait_until_idle();
    let versions = || (objects.map(|object| t.get(object)), app.get());
    let before = versions();
    app.patch(json!({"metadata": {"annotations": {"wake": "1"}}}));
    app.patch(json!({"metadata": {"annotations": null}}));
    assert_eq!(
        t.wait_until_idle(),
        settled,
        "{:#?}",
        &cluster().requests()[settled..]
    );

    cluster().start_controller(&[]);
    until("it has read the revision", || {
        cluster().requests()[settled..]
            .iter()
            .any(|request| request.contains(".revision-1-0"))
    });
    t.wait_until_idle();
    assert_eq!(cluster().requests()[settled..].iter().find(is_write), None);
    assert_eq!(
        (versions().0, &versions().1["status"]),
        (before.0, &before.1["status"])
    );
}

#[test]
fn orphan_leaves_the_objects_even_with_the_record_lost() {
    let t = Test::alone("amnesia");
    let map = config_map("a", "");
    let app = t.install(&t.bundle(&[&map]), json!({}));
    app.ready();
    cluster().kill_controller();
    t.delete(&placed(
        secret(&format!("kitbag.{}.record", app.name), ""),
        "kitbag-system",
    ));
    app.set(json!({"deletionPolicy": "Orphan"}));
    cluster().start_controller(&[]);
    app.uninstall();
    assert!(t.has(&map) && t.get(&map)["metadata"]["ownerReferences"].is_null());
}

#[test]
fn an_orphaning_deletion_that_the_controller_missed_is_still_honoured() {
    let t = Test::alone("missed");
    let map = config_map("a", "");
    let app = t.install(&t.bundle(&[&map]), json!({}));
    app.ready();
    cluster().kill_controller();
    t.kubectl(&[
        "delete",
        "--cascade=orphan",
        "--wait=false",
        "bundleinstance",
        &app.name,
    ]);
    until("the garbage collector is done", || {
        app.get()["metadata"]["finalizers"][1].is_null()
    });
    cluster().start_controller(&[]);
    app.gone();
    assert!(t.has(&map));
}

#[test]
fn a_record_larger_than_a_secret_is_stored_in_parts_and_read_back() {
    let t = Test::alone("long-record");
    let (task, long) = (
        hook(job("task"), "pre-install"),
        role("Role", "{{ randAlphaNum 1200 }}", &["pods"], &["get"]),
    );
    let template = format!("{task:#}\n{{{{ range until 1300 }}}}\n---\n{long:#}\n{{{{ end }}}}");
    let app = t.install(
        &t.bundle_of("helm", &t.chart_directory(&template), "1.0.0"),
        json!({}),
    );
    app.says("hook Job");
    let parts = || {
        app.storage()
            .iter()
            .filter(|name| name.contains(".record-"))
            .count()
    };
    assert_eq!(parts(), 1);

    cluster().start_controller(&[]);
    t.set_status(&task, kubelet::failed_job());
    app.unready("HookFailed");
    assert_eq!(
        (parts(), app.status()["objectCount"].take()),
        (1, json!(1301))
    );
    app.uninstall();
    assert_eq!(app.storage(), [""; 0]);
}

#[test]
fn a_render_in_place_of_a_lost_revision_keeps_its_passwords() {
    let t = Test::alone("lost-revision");
    let login = secret("login", "{{ randAlphaNum 20 }}");
    let app = t.install(&t.chart(&[&login]), json!({}));
    app.ready();
    let password = t.get(&login)["data"].take();
    let stored = secret(&format!("kitbag.{}.revision-1-0", app.name), "");
    t.delete(&placed(stored, "kitbag-system"));
    cluster().start_controller(&[]);
    app.unready("StorageFailed");
    app.annotate("core.rukpak.io/render-requested-at", "now");
    assert_eq!(app.ready()["revision"], 2);
    assert_eq!(t.get(&login)["data"], password);
}
