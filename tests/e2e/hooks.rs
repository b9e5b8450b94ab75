//! Tests hooks, through the Helm plugin.

use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, kubelet};
use serde_json::{Value, json};

fn cleaned(object: Value, policy: &str) -> Value {
    annotated(object, "helm.sh/hook-delete-policy", policy)
}

#[test]
fn each_hook_runs_at_its_moment() {
    let t = Test::start("moments");
    let [
        pre_install,
        post_install,
        pre_upgrade,
        post_upgrade,
        pre_rollback,
        post_rollback,
        pre_delete,
        post_delete,
    ] = [
        "pre-install",
        "post-install",
        "pre-upgrade",
        "post-upgrade",
        "pre-rollback",
        "post-rollback",
        "pre-delete",
        "post-delete",
    ]
    .map(|moment| hook(job(moment), moment));
    let (web, map) = (deployment("web", 1), config_map("a", "{{ .Values.n }}"));
    let hooks = [
        &pre_install,
        &post_install,
        &pre_upgrade,
        &post_upgrade,
        &pre_rollback,
        &post_rollback,
        &pre_delete,
        &post_delete,
    ];
    let app = t.install(
        &t.chart(&[&hooks[..], &[&web, &map]].concat()),
        json!({"config": {"n": 1}, "waitBeforePostHooks": true}),
    );
    let run = |hook: &Value, value: Value| {
        app.says(&format!(
            "hook Job moments/{}",
            kitbag_test_support::api::name(hook)
        ));
        assert_eq!(t.get(&map)["data"]["key"], value);
        t.make_healthy(hook);
    };

    run(&pre_install, Value::Null);
    app.says("Deployment moments/web");
    assert!(!t.has(&post_install));
    t.make_healthy(&web);
    run(&post_install, json!("1"));
    app.ready();
    app.set(json!({"config": {"n": 2}}));
    run(&pre_upgrade, json!("1"));
    run(&post_upgrade, json!("2"));
    app.ready();
    app.set(json!({"pinnedRevision": 1}));
    run(&pre_rollback, json!("2"));
    run(&post_rollback, json!("1"));
    app.ready();
    app.delete();
    run(&pre_delete, json!("1"));
    run(&post_delete, Value::Null);
    app.gone();
    assert!(!hooks.iter().any(|hook| t.has(hook)));
}

#[test]
fn what_a_hook_needs_comes_before_it_and_is_cleaned_up_after_the_last() {
    let t = Test::alone("needed");
    let own = |object| placed(object, "needed-own");
    let passing = |object| cleaned(hook(own(object), "pre-install"), "hook-succeeded");
    let (account, task) = (passing(service_account("task")), passing(job("task")));
    let late = annotated(passing(config_map("late", "")), "helm.sh/hook-weight", "5");
    let (resource, data) = (
        hook(own(widget("needed", "a")), "post-install"),
        passing(claim("data")),
    );
    let early = annotated(
        hook(own(widget("needed", "b")), "pre-install"),
        "helm.sh/hook-weight",
        "-1",
    );
    let objects = [
        &task,
        &account,
        &late,
        &resource,
        &early,
        &data,
        &crd("needed"),
        &crd("needed-unnamed"),
        &namespace("needed-own"),
    ];
    let app = t.install(&t.chart(&objects), json!({}));
    app.says("hook Job needed-own/task");
    assert!(t.has(&account) && t.has(&early) && t.has(&crd("needed-unnamed")) && !t.has(&late));

    let uid = t.get(&task)["metadata"]["uid"].clone();
    cluster().start_controller(&[]);
    t.wait_for_probe_install();
    assert_eq!(
        t.get(&task)["metadata"]["uid"],
        uid,
        "a restart does not start it again"
    );
    t.make_healthy(&task);
    app.ready();
    assert!(!t.has(&account) && !t.has(&task) && !t.has(&late));
    assert!(
        t.has(&resource) && t.has(&data),
        "a claim is never cleaned up"
    );
}

#[test]
fn a_failed_hook_stops_the_upgrade_until_a_person_acts() {
    let t = Test::start("hook-fails");
    let (task, map) = (
        hook(job("task"), "pre-upgrade"),
        config_map("a", "{{ .Values.n }}"),
    );
    let app = t.install(&t.chart(&[&task, &map]), json!({"config": {"n": 1}}));
    app.ready();
    app.set(json!({"config": {"n": 2}}));
    t.set_status(&task, kubelet::failed_job());
    assert_has(
        &app.unready("HookFailed"),
        &["Job hook-fails/task", "BackoffLimitExceeded"],
    );
    app.reaches("Error", "TFT");
    app.event("Warning HookFailed");
    app.installed();
    t.delete(&map);
    assert_eq!(
        t.appears(&map)["data"]["key"],
        "1",
        "the revision before is still repaired"
    );

    app.set(json!({"timeout": "6m"}));
    assert_eq!(app.wait_ready_with_kubelet()["revision"], 2);
    assert_eq!(t.get(&map)["data"]["key"], "2");
}

#[test]
fn a_hook_that_vanishes_as_it_ends_is_not_run_again() {
    let t = Test::start("vanish");
    let task = hook(
        with(job("task"), json!({"spec": {"ttlSecondsAfterFinished": 0}})),
        "pre-install",
    );
    let app = t.install(&t.chart(&[&task, &config_map("a", "")]), json!({}));
    app.says("hook Job vanish/task");
    // While the instance is suspended, the controller cannot see the Job between its end and its
    // removal.
    app.set(json!({"suspend": true}));
    app.has("Progressing", false, "Suspended");
    t.make_healthy(&task);
    t.delete(&task);
    app.set(json!({"suspend": false}));
    app.ready();
    assert!(!t.has(&task));
}

#[test]
fn a_failed_delete_hook_holds_the_objects_and_names_the_way_out() {
    let t = Test::start("backup");
    let (task, map) = (hook(job("task"), "pre-delete"), config_map("a", ""));
    let app = t.install(&t.chart(&[&task, &map]), json!({}));
    app.ready();
    app.delete();
    t.set_status(&task, kubelet::failed_job());
    assert_has(
        &app.unready("HookFailed"),
        &["core.rukpak.io/skip-delete-hooks"],
    );
    assert!(t.has(&map));
    app.annotate("core.rukpak.io/skip-delete-hooks", "true");
    app.gone();
    assert!(!t.has(&map) && !t.has(&task));
}

#[test]
fn a_create_only_hook_is_not_replaced() {
    let t = Test::start("hook-once");
    let chart = |value| {
        let key = hook(config_map("key", value), "pre-install,pre-upgrade");
        let key = annotated(key, "core.rukpak.io/lifecycle", "create-only");
        t.chart(&[&key, &config_map("app", value)])
    };
    let app = t.install(&chart("1"), json!({}));
    app.ready();
    app.set(json!({"bundleName": chart("2")}));
    app.ready();
    let value = |name| t.get(&config_map(name, ""))["data"]["key"].take();
    assert_eq!(["key", "app"].map(value), ["1", "2"]);
}
