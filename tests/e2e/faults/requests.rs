//! Requests that the API server refuses, or whose replies are lost.

use std::collections::HashSet;

use serde_json::json;

use super::life::{BUNDLES, Clean, Step, clean, survives};
use super::outcome::{Case, observe};
use super::proxy::{Call, Fault, RETRY_AFTER};
use super::rig::{Rig, instance_path, is, object_path};
use super::trap::{self, Point, Trap};
use crate::support::invariants::condition;
use crate::support::objects::{config_map, hook, job, namespace, placed};
use crate::support::{assert_has, kubelet, until};

fn at_each_write(fault: Fault) -> impl Fn(&Clean) -> Vec<Trap> {
    move |clean| clean.writes().map(|point| point.trap(fault)).collect()
}

#[test]
fn a_lost_reply_to_any_write_changes_no_outcome() {
    survives(
        &mut Rig::take(),
        "lost replies",
        at_each_write(Fault::LoseReply),
    );
}

#[test]
fn a_500_for_any_write_changes_no_outcome() {
    survives(
        &mut Rig::take(),
        "500 for a write",
        at_each_write(Fault::Refuse(500)),
    );
}

#[test]
fn a_409_for_any_write_changes_no_outcome() {
    survives(&mut Rig::take(), "409", at_each_write(Fault::Refuse(409)));
}

#[test]
fn a_failure_of_any_read_changes_no_outcome() {
    let mut rig = Rig::take();
    let mut faults = [Fault::Refuse(500), Fault::Refuse(502), Fault::CutReply]
        .into_iter()
        .cycle();
    survives(&mut rig, "500, 502 or a cut reply for a read", |clean| {
        let reads = clean.points.iter().filter(|point| !point.is_write());
        // As often as the client tries, so that the failure gets past it.
        reads
            .zip(&mut faults)
            .map(|(point, fault)| Trap {
                times: 3,
                ..point.trap(fault)
            })
            .collect()
    });
}

/// That each request which met a 429 was sent again, and no sooner than it was told.
fn assert_patient(calls: &[Call]) {
    for (index, refused) in calls
        .iter()
        .enumerate()
        .filter(|(_, call)| call.fault.is_some())
    {
        let is_same = |call: &&Call| {
            (&call.method, &call.path, &call.query, &call.body)
                == (
                    &refused.method,
                    &refused.path,
                    &refused.query,
                    &refused.body,
                )
        };
        let pause = calls[index + 1..]
            .iter()
            .find(is_same)
            .map(|again| again.at - refused.at);
        assert!(
            pause >= Some(RETRY_AFTER),
            "{} came back after {pause:?}",
            refused.sort()
        );
    }
}

#[test]
fn a_429_is_waited_out_for_as_long_as_the_server_says() {
    let mut rig = Rig::take();
    clean(&mut rig);
    let (mut random, mark) = (rig.random.fork(), rig.proxy.mark());
    survives(&mut rig, "429", |clean| {
        let points = random.choose_multiple(&clean.points, 8);
        points
            .into_iter()
            .map(|point| point.trap(Fault::Refuse(429)))
            .collect()
    });
    assert_patient(&rig.proxy.calls(mark, |_| true));

    // kube makes these requests itself.
    rig.kill();
    let (mut seen, mark) = (HashSet::new(), rig.proxy.mark());
    rig.proxy.spoil(move |call| {
        let is_chosen = call.path == "/apis"
            || (call.path == "/api/v1/configmaps" && call.query.contains("label"));
        (is_chosen && seen.insert((call.path.clone(), call.is_watch())))
            .then_some(Fault::Refuse(429))
    });
    rig.revive();
    let mut cases = [Case::new(&mut rig)];
    Step::Install.take(&rig, &mut cases);
    let is_label_watch = |call: &Call| {
        call.is_watch() && call.path == "/api/v1/configmaps" && call.query.contains("label")
    };
    until("the watch is back", || {
        rig.proxy.calls(mark, is_label_watch).len() > 1
    });
    assert_eq!(rig.proxy.spoiled(mark).len(), 3);
    assert_patient(&rig.proxy.calls(mark, |_| true));
    println!("429 for discovery, a list and a watch: 3 points");
    rig.uninstall(&[&cases[0].name]);
}

#[test]
fn a_status_whose_reply_was_lost_is_put_right_even_while_the_watch_lags() {
    let mut rig = Rig::take();
    let installed = &clean(&mut rig)[&Step::Install].outcome;
    let mut cases = [Case::new(&mut rig)];
    Step::Install.take(&rig, &mut cases);
    let (name, mark) = (cases[0].name.clone(), rig.proxy.mark());
    rig.proxy.stall_watches(Some("bundleinstances"));
    let mut faults = vec![
        ("/status", Fault::LoseReply),
        ("/configmaps", Fault::Refuse(500)),
    ];
    rig.proxy.spoil(move |call| {
        let due = faults.pop_if(|(end, _)| call.is_write() && call.path.ends_with(*end));
        due.map(|(_, fault)| fault)
    });
    let old = object_path(&name, "configmaps/old");
    rig.delete(&old);
    until("it is repaired", || !rig.api.get(&old).is_null());
    assert_eq!(rig.proxy.spoiled(mark).len(), 2);
    let outcome = Step::Install.finish(&rig, &mut cases, mark).remove(0);
    assert_eq!(outcome["instance"], installed["instance"]);
    assert_eq!(
        outcome["effects"],
        json!(["POST /api/v1/namespaces/NAME/configmaps/old"])
    );
    println!("a failed repair and a lost status: 2 faults");
    rig.proxy.stall_watches(None);
    rig.uninstall(&[&name]);
}

#[test]
fn failed_reads_do_not_make_an_orphaning_deletion_delete() {
    let mut rig = Rig::take();
    clean(&mut rig);
    let mut cases = [Case::new(&mut rig)];
    let installed = Step::Install.take(&rig, &mut cases).remove(0);
    rig.kill();
    let (path, mark) = (instance_path(&cases[0].name), rig.proxy.mark());
    rig.delete(&format!("{path}?propagationPolicy=Orphan"));
    until("the garbage collector is done", || {
        rig.api.get(&path)["metadata"]["finalizers"][1].is_null()
    });
    let namespace = object_path(&cases[0].name, "");
    rig.proxy.spoil(move |call| {
        call.path
            .starts_with(&namespace)
            .then_some(Fault::Refuse(500))
    });
    rig.revive();
    until("it has tried twice", || {
        let hooks = rig
            .proxy
            .calls(mark, |call| call.is_write() && call.path.ends_with("/jobs"));
        assert!(hooks.is_empty(), "it has begun to delete");
        let calls = rig.proxy.spoiled(mark);
        calls
            .iter()
            .filter(|call| call.path.ends_with("/login"))
            .count()
            > 3
    });
    rig.proxy.heal();

    let outcome = Step::Deletion.finish(&rig, &mut cases, mark).remove(0);
    let count = |outcome: &serde_json::Value| outcome["objects"].as_object().unwrap().len();
    assert_eq!(
        (count(&outcome), &outcome["effects"]),
        (count(&installed), &json!([]))
    );
    println!("500 for the reads of an orphaning deletion: 1 fault");
}

#[test]
fn a_request_that_fails_for_the_whole_timeout_is_named_in_the_status() {
    let mut rig = Rig::take();
    let installed = &clean(&mut rig)[&Step::Install];
    let mut cases = [Case::new(&mut rig)];
    let (name, mark) = (cases[0].name.clone(), rig.proxy.mark());
    let is_revision = |point: &&Point| point.request.contains(".revision-");
    let trap = installed
        .writes()
        .find(is_revision)
        .unwrap()
        .trap(Fault::Refuse(500));
    rig.proxy.spoil(trap::rule(
        [(
            name.clone(),
            Trap {
                times: 10_000,
                ..trap
            },
        )]
        .into(),
    ));
    rig.install(&name, BUNDLES[0], json!({"timeout": "1s"}));
    rig.wait(&[&name], |_, instance| is(instance, "Degraded"));
    let instance = rig.api.get(&instance_path(&name));
    let degraded = condition(&instance["status"], "Degraded").to_string();
    assert_has(
        &degraded,
        &["StorageFailed", "revision-1-0", "injected fault"],
    );

    rig.patch(&instance_path(&name), json!({"spec": {"timeout": "5m"}}));
    rig.proxy.heal();
    rig.ready(&[&name]);
    assert_eq!(
        observe(&rig, &mut cases, mark)[0]["objects"],
        installed.outcome["objects"]
    );
    println!("a lasting 500: 1 fault");
    rig.uninstall(&[&name]);
}

#[test]
fn config_that_cannot_be_read_for_a_moment_is_waited_for_and_loses_no_retry() {
    let mut rig = Rig::take();
    let name = rig.new_name();
    let template = format!(
        "{}\n---\n{}",
        hook(job("task"), "pre-install"),
        config_map("a", "")
    );
    let chart = ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    rig.bundle(&name, "helm", &[chart, ("templates/all.yaml", &template)]);
    rig.create(&namespace(&name));
    rig.create(&placed(config_map("values", "a: 1"), &name));
    let from = json!([{"configMapRef": {"name": "values", "key": "key"}}]);
    rig.install(&name, &name, json!({"configFrom": from}));
    let task = format!("/apis/batch/v1/namespaces/{name}/jobs/task");
    until("the hook runs", || !rig.api.get(&task).is_null());
    rig.patch(
        &format!("{task}/status"),
        json!({"status": kubelet::failed_job()}),
    );
    let instance = || rig.api.get(&instance_path(&name));
    let says = |reason: &str, text: &str| {
        until(reason, || {
            let ready = condition(&instance()["status"], "Ready").clone();
            ready["reason"] == reason && ready["message"].to_string().contains(text)
        });
    };
    says("HookFailed", "");
    let spoil = || {
        let mark = rig.proxy.mark();
        (rig.proxy).spoil(|call| call.path.ends_with("/values").then_some(Fault::Refuse(503)));
        mark
    };

    let mark = spoil();
    rig.patch(&instance_path(&name), json!({"spec": {"timeout": "6m"}}));
    until("it has tried twice", || rig.proxy.spoiled(mark).len() > 1);
    rig.proxy.heal();
    rig.ready(&[&name]);

    spoil();
    rig.patch(&instance_path(&name), json!({"spec": {"timeout": "7m"}}));
    says("Progressing", "configFrom");
    assert!(!is(&instance(), "Degraded"));
    rig.patch(&instance_path(&name), json!({"spec": {"timeout": "1s"}}));
    says("RenderFailed", "configFrom");
    rig.proxy.heal();
    rig.ready(&[&name]);
    println!("503 for configFrom: 2 faults");
    rig.uninstall(&[&name]);
}
