//! Tests hooks that migrate a database. Each must run once and to its end, and what it wrote must
//! stay.

use kitbag_test_support::instance::Instance;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, kubelet};
use serde_json::{Value, json};

const NEWER_SPEC_WAITS: &str = "waiting for hook Job";

/// Returns an installation that was Ready, and whose upgrade to `n: 2` has started the hook
/// `migrate-2`.
fn migrating(t: &Test, spec: Value) -> Instance {
    let task = hook(job("migrate-{{ .Values.n }}"), "pre-upgrade");
    let chart = t.chart(&[&task, &config_map("a", "{{ .Values.n }}")]);
    let app = t.install(&chart, with(spec, json!({"config": {"n": 1}})));
    app.ready();
    app.set(json!({"config": {"n": 2}}));
    app.says("/migrate-2");
    app
}

fn uid(t: &Test, object: &Value) -> Value {
    t.appears(object)["metadata"]["uid"].take()
}

/// Stands in for the Job controller and the kubelet.
fn set_pod(t: &Test, task: &Value, state: Value) {
    let live = t.appears(task);
    let template = &live["spec"]["template"];
    let rest =
        json!({"metadata": {"labels": template["metadata"]["labels"]}, "spec": template["spec"]});
    let pod = object("v1", "Pod", kitbag_test_support::api::name(task), rest);
    t.appears(&service_account("default"));
    t.try_create(&pod).ok();
    let container = json!({"name": "main", "image": "main:1", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    t.set_status(&pod, json!({"containerStatuses": [container]}));
}

#[test]
fn a_newer_spec_and_an_uninstall_wait_for_a_running_hook() {
    let t = Test::start("mig-wait");
    let (app, first, second) = (migrating(&t, json!({})), job("migrate-2"), job("migrate-3"));
    set_pod(&t, &first, json!({"running": {}}));
    app.set(json!({"config": {"n": 3}}));
    assert_has(
        &app.says(NEWER_SPEC_WAITS).to_string(),
        &["deleting it ends the wait"],
    );
    t.wait_for_probe_install();
    assert!(t.has(&first) && !t.has(&second));

    t.make_healthy(&first);
    t.appears(&second);
    app.delete();
    app.reaches("Deleting", "FFF");
    app.says(NEWER_SPEC_WAITS);
    t.wait_for_probe_install();
    assert!(t.has(&second) && t.has(&config_map("a", "")));
    t.make_healthy(&second);
    app.gone();
}

#[test]
fn a_hook_whose_pod_cannot_start_gives_way_to_a_newer_spec_and_to_an_uninstall() {
    let t = Test::start("mig-stuck");
    let (app, first, second) = (migrating(&t, json!({})), job("migrate-2"), job("migrate-3"));
    let stuck = json!({"waiting": {"reason": "ImagePullBackOff"}});
    app.set(json!({"config": {"n": 3}}));
    app.says(NEWER_SPEC_WAITS);
    set_pod(&t, &first, stuck.clone());
    set_pod(&t, &second, stuck);
    assert!(!t.has(&first));
    app.event("HookCancelled: hook Job mig-stuck/migrate-2");
    app.uninstall();
    assert!(!t.has(&second));
}

#[test]
fn deleting_a_hook_ends_the_wait_and_does_not_run_it_again() {
    let t = Test::start("mig-deleted");
    let (app, task) = (migrating(&t, json!({})), job("migrate-2"));
    t.delete(&task);
    assert_has(&app.unready("HookFailed"), &["migrate-2: it was deleted"]);
    t.wait_for_probe_install();
    assert!(!t.has(&task));
    app.set(json!({"config": {"n": 3}}));
    assert_eq!(app.wait_ready_with_kubelet()["revision"], 3);
}

#[test]
fn nothing_is_repaired_or_rolled_back_while_a_hook_runs_even_past_the_timeout() {
    let t = Test::start("mig-late");
    let (app, map) = (migrating(&t, json!({})), config_map("a", ""));
    app.set(json!({"timeout": "1s", "rollbackOnFailure": true}));
    app.says("timed out");
    t.edit(
        &map,
        "kubectl-patch",
        json!({"data": {"key": "maintenance", "schema": "7"}}),
    );
    t.wait_for_probe_install();
    assert_eq!(t.get(&map)["data"]["key"], "maintenance");
    assert_eq!(app.status()["revision"], 2);

    t.make_healthy(&job("migrate-2"));
    app.ready();
    assert_eq!(t.get(&map)["data"], json!({"key": "2", "schema": "7"}));
}

#[test]
fn what_was_written_while_a_post_hook_ran_outlives_repairs() {
    let t = Test::start("mig-wrote");
    let (task, map, login) = (
        hook(job("init"), "post-install"),
        config_map("a", "unset"),
        secret("login", "unset"),
    );
    let app = t.install(&t.chart(&[&task, &map, &login]), json!({}));
    app.says("hook Job");
    let written = json!({"key": "c2V0", "token": "bWFkZQ=="});
    t.edit(&map, "kubectl-patch", json!({"data": written}));
    t.edit(&login, "init-program", json!({"data": written}));
    t.wait_for_probe_install();
    t.make_healthy(&task);
    app.ready();

    for object in [&map, &login] {
        t.edit(
            object,
            "kubectl-label",
            json!({"metadata": {"labels": {"stray": "1"}}}),
        );
        let live = t.wait(object, |live| live["metadata"]["labels"]["stray"].is_null());
        assert_eq!(live["data"], written);
    }

    // A Secret's key outlives upgrades too, until the bundle has a new value for it.
    for (value, expected) in [("unset", "c2V0"), ("new", "bmV3")] {
        app.upgrade(&t.chart(&[&annotated(secret("login", value), "version", "2")]));
        app.ready();
        assert_eq!(t.get(&login)["data"]["key"], expected);
    }
}

#[test]
fn post_hooks_wait_for_health_only_if_asked_but_the_prune_always_does() {
    let t = Test::start("mig-order");
    let (task, old) = (
        hook(job("seed"), "post-install,post-upgrade"),
        config_map("old", ""),
    );
    let web = |replicas| deployment("web", replicas);
    let app = t.install(&t.chart(&[&task, &web(1), &old]), json!({}));
    app.says("PostInstall hook");
    app.wait_ready_with_kubelet();

    app.upgrade(&t.chart(&[&task, &web(2)]));
    app.says("PostUpgrade hook");
    t.make_healthy(&task);
    app.says("Deployment mig-order/web");
    assert!(t.has(&old));
    app.wait_ready_with_kubelet();
    assert!(!t.has(&old));

    for (replicas, wait) in [(3, "waitBeforePostHooks"), (4, "rollbackOnFailure")] {
        let (earlier, chart) = (uid(&t, &task), t.chart(&[&task, &web(replicas)]));
        app.set(with(
            json!({"waitBeforePostHooks": false, "bundleName": chart}),
            json!({wait: true}),
        ));
        app.says("Deployment mig-order/web");
        assert_eq!(uid(&t, &task), earlier, "{wait}");
        app.wait_ready_with_kubelet();
        assert_ne!(uid(&t, &task), earlier, "{wait}");
    }
}

#[test]
fn a_post_install_hook_is_neither_lost_nor_doubled_by_a_newer_spec() {
    let t = Test::start("mig-owed");
    let (task, web) = (hook(job("seed"), "post-install"), deployment("web", 1));
    let chart = t.chart(&[&task, &web, &config_map("a", "{{ .Values.n }}")]);
    let app = t.install(
        &chart,
        json!({"waitBeforePostHooks": true, "config": {"n": 1}}),
    );
    app.installed();
    app.set(json!({"config": {"n": 2}}));
    app.wait(|status| status["revision"] == 2);
    t.make_healthy(&web);
    t.set_status(&task, kubelet::failed_job());
    app.unready("HookFailed");

    let failed = uid(&t, &task);
    app.set(json!({"config": {"n": 3}}));
    let retried = t.wait(&task, |live| {
        !live.is_null() && live["metadata"]["uid"] != failed
    });
    app.set(json!({"config": {"n": 4}}));
    app.says(NEWER_SPEC_WAITS);
    t.make_healthy(&task);
    assert_eq!(app.ready()["revision"], 4);
    assert_eq!(uid(&t, &task), retried["metadata"]["uid"]);
}

#[test]
fn the_fix_of_an_install_runs_only_the_post_install_hooks_that_have_yet_to_succeed() {
    let t = Test::start("mig-fixed");
    let [first, second] = ["first", "second"].map(|name| hook(job(name), "post-install"));
    let login = secret("login", "{{ randAlphaNum 16 }}");
    let template = format!(
        "{{{{ if .Release.IsInstall }}}}\n{first:#}\n---\n{second:#}\n{{{{ end }}}}\n---\n{login:#}"
    );
    let app = t.install(
        &t.bundle_of("helm", &t.chart_directory(&template), "1.0.0"),
        json!({}),
    );
    t.make_healthy(&first);
    t.set_status(&second, kubelet::failed_job());
    app.unready("HookFailed");
    let (done, failed, password) = (
        uid(&t, &first),
        uid(&t, &second),
        t.get(&login)["data"].take(),
    );

    app.set(json!({"config": {"fixed": true}}));
    app.wait_ready_with_kubelet();
    assert_ne!(uid(&t, &second), failed);
    assert_eq!(
        (uid(&t, &first), t.get(&login)["data"].take()),
        (done, password)
    );
}

#[test]
fn the_pod_of_a_deleted_hook_is_given_its_time_to_stop() {
    let t = Test::start("mig-stopping");
    let (app, task) = (migrating(&t, json!({})), job("migrate-2"));
    let template = t.get(&task)["spec"]["template"].take();
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "migrate-2", "uid": uid(&t, &task)});
    // With no kubelet, a pod on a node stays for its whole grace period.
    let rest = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"nodeName": "a", "terminationGracePeriodSeconds": 600}});
    let pod = object("v1", "Pod", "migration", with(template, rest));
    t.appears(&service_account("default"));
    t.create(&pod);
    t.set_status(&pod, json!({"phase": "Running"}));
    t.delete(&task);
    app.unready("HookFailed");
    app.set(json!({"config": {"n": 3}}));
    t.wait_for_probe_install();
    assert!(!t.has(&job("migrate-3")));
    t.set_status(&pod, json!({"phase": "Failed"}));
    assert_eq!(app.wait_ready_with_kubelet()["revision"], 3);
}
