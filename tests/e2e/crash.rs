//! Restarts, and stored state.

use serde_json::json;

use crate::support::objects::*;
use crate::support::test::Test;
use crate::support::world::{WORLD, is_write};
use crate::support::{assert_has, until};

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
    app.tended();
    let settled = t.quiet();
    let versions = || (objects.map(|object| t.get(object)), app.get());
    let before = versions();
    app.patch(json!({"metadata": {"annotations": {"wake": "1"}}}));
    app.patch(json!({"metadata": {"annotations": null}}));
    assert_eq!(t.quiet(), settled, "{:#?}", &WORLD.requests()[settled..]);

    WORLD.start_controller(&[]);
    until("it has read the revision", || {
        WORLD.requests()[settled..]
            .iter()
            .any(|request| request.contains(".revision-1-0"))
    });
    t.quiet();
    assert_eq!(WORLD.requests()[settled..].iter().find(is_write), None);
    assert_eq!(
        (versions().0, &versions().1["status"]),
        (before.0, &before.1["status"])
    );
}

#[test]
fn a_controller_killed_in_mid_upgrade_carries_on() {
    let t = Test::alone("killed");
    let maps = |prefix: &str| {
        (0..60)
            .map(|index| config_map(&format!("{prefix}{index:02}"), ""))
            .collect::<Vec<_>>()
    };
    let (old, new) = (maps("old"), maps("new"));
    let app = t.install(&t.bundle(&old.iter().collect::<Vec<_>>()), json!({}));
    app.ready();
    app.upgrade(&t.bundle(&new.iter().collect::<Vec<_>>()));
    until("the upgrade has begun", || t.has(&new[0]));
    WORLD.start_controller(&[]);
    until("the prune has begun", || !t.has(&old[0]));
    WORLD.start_controller(&[]);
    let status = app.ready();
    assert_eq!(
        json!([status["revision"], status["objectCount"]]),
        json!([2, 60])
    );
    assert!(new.iter().all(|map| t.has(map)) && !old.iter().any(|map| t.has(map)));
}

#[test]
fn lost_or_damaged_state_is_reported_and_nothing_is_rendered_until_a_person_asks() {
    let t = Test::alone("lost");
    let login = secret("login", "{{ randAlphaNum 20 }}");
    let app = t.install(&t.chart(&[&login]), json!({}));
    app.ready();
    app.annotate("core.rukpak.io/render-requested-at", "long ago");
    app.wait(|status| status["revision"] == 2 && status["phase"] == "Deployed");
    let stored = |suffix: &str| {
        placed(
            secret(&format!("kitbag.{}.{suffix}", app.name), ""),
            "kitbag-system",
        )
    };
    let data = || t.get(&login)["data"].clone();

    let before = data();
    t.edit(
        &stored("revision-2-0"),
        "kubectl",
        json!({"data": {"json.gz": "AAAA"}}),
    );
    WORLD.start_controller(&[]);
    assert_has(
        &app.unready("StorageFailed"),
        &["revision-2-0: it is damaged", "render-requested-at"],
    );
    app.installed();
    WORLD.kill_controller();
    t.delete(&stored("record"));
    WORLD.start_controller(&[]);
    app.says("record: it is missing");
    assert_eq!(data(), before);

    app.annotate("core.rukpak.io/render-requested-at", "now");
    app.ready();
    assert_ne!(data(), before);
}

#[test]
fn orphan_leaves_the_objects_even_with_the_record_lost() {
    let t = Test::alone("amnesia");
    let map = config_map("a", "");
    let app = t.install(&t.bundle(&[&map]), json!({}));
    app.ready();
    WORLD.kill_controller();
    t.delete(&placed(
        secret(&format!("kitbag.{}.record", app.name), ""),
        "kitbag-system",
    ));
    app.set(json!({"deletionPolicy": "Orphan"}));
    WORLD.start_controller(&[]);
    app.uninstall();
    assert!(t.has(&map) && t.get(&map)["metadata"]["ownerReferences"].is_null());
}

#[test]
fn an_orphaning_deletion_that_the_controller_missed_is_still_honoured() {
    let t = Test::alone("missed");
    let map = config_map("a", "");
    let app = t.install(&t.bundle(&[&map]), json!({}));
    app.ready();
    WORLD.kill_controller();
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
    WORLD.start_controller(&[]);
    app.gone();
    assert!(t.has(&map));
}
