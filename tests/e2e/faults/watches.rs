//! Watches that are dropped, expire or lag.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde_json::json;

use super::life::{Step, clean, survives};
use super::outcome::{Case, Differences};
use super::proxy::{Call, Ending, Fault};
use super::rig::{Rig, instance_path, is, object_path};
use crate::support::objects::{annotated, config_map, deployment, job, with};
use crate::support::until;

#[test]
fn watches_that_are_dropped_or_expire_in_mid_step_change_no_outcome() {
    let mut rig = Rig::take();
    clean(&mut rig);
    let (mut random, mark) = (rig.random.fork(), rig.proxy.mark());
    survives(&mut rig, "dropped and expired watches", |clean| {
        let points = random.choose_multiple(clean.writes(), 2).into_iter();
        let endings = points.zip([Ending::Dropped, Ending::Expired]);
        endings
            .map(|(point, ending)| point.trap(Fault::EndWatches(ending)))
            .collect()
    });
    let is_renewal = |call: &Call| call.is_watch() && call.path.ends_with("/bundles");
    assert!(rig.proxy.calls(mark, is_renewal).len() > 1);
}

/// A rule that answers each watch with a 410 until its collection has been listed again.
fn gone_until_listed() -> impl FnMut(&Call) -> Option<Fault> + Send {
    let mut listed = HashSet::new();
    move |call| {
        let collection = (call.path.clone(), call.query.contains("labelSelector"));
        if call.is_watch() {
            return (!listed.contains(&collection)).then_some(Fault::Refuse(410));
        }
        listed.insert(collection);
        None
    }
}

#[test]
fn what_happens_while_the_watches_are_blind_is_caught_up_with() {
    let mut rig = Rig::take();
    let clean = clean(&mut rig);
    let mut differences = Differences::default();
    for (ending, is_refused) in [
        (Ending::Dropped, false),
        (Ending::Expired, false),
        (Ending::Dropped, true),
    ] {
        let mut cases = [(); 3].map(|()| Case::new(&mut rig));
        Step::Install.take(&rig, &mut cases);
        let [drifted, upgraded, deleted] = cases.each_ref().map(|case| case.name.clone());
        let mark = rig.proxy.mark();
        rig.proxy.stall_watches(Some("/"));
        let [old, settings] =
            ["old", "settings"].map(|name| object_path(&drifted, &format!("configmaps/{name}")));
        rig.delete(&old);
        rig.patch(&settings, json!({"data": {"key": "edited"}}));
        Step::Upgrade.begin(&rig, &upgraded);
        Step::Deletion.begin(&rig, &deleted);
        rig.proxy.quiet();
        assert!(rig.api.get(&old).is_null(), "the watches are not blind");

        if is_refused {
            rig.proxy.spoil(gone_until_listed());
        }
        assert!(rig.proxy.end_watches(ending) > 0);
        rig.proxy.stall_watches(None);
        until("drift is repaired", || {
            !rig.api.get(&old).is_null() && rig.api.get(&settings)["data"]["key"] == "1"
        });
        for (step, index) in [(Step::Upgrade, 1), (Step::Deletion, 2)] {
            let outcome = step.finish(&rig, &mut cases[index..=index], mark).remove(0);
            for part in ["objects", "storage", "instance"] {
                differences.compare(
                    format!("{step:?}, {ending:?}"),
                    &clean[&step].outcome[part],
                    &outcome[part],
                );
            }
        }
        assert_eq!(rig.proxy.spoiled(mark).is_empty(), !is_refused);
        rig.proxy.heal();
        rig.uninstall(&[&drifted, &upgraded]);
    }
    differences.assert_none();
    println!("blind watches that drop, expire or are refused with 410: 3 faults");
}

#[test]
fn a_list_that_is_older_than_an_upgrade_does_not_pass_it_as_healthy() {
    let mut rig = Rig::take();
    let [name, next] = [(); 2].map(|()| rig.new_name());
    let before = format!("{}\n---\n{}", deployment("web", 1), config_map("old", ""));
    rig.bundle(
        &name,
        "plain",
        &[("manifests/all.yaml", &format!("---\n{before}"))],
    );
    rig.bundle(
        &next,
        "plain",
        &[("manifests/all.json", &deployment("web", 2).to_string())],
    );
    rig.install(&name, &name, json!({}));
    rig.ready(&[&name]);
    // After one apply, the next changes values but not the sets of fields that show drift.
    let label = json!({"app.kubernetes.io/part-of": "shop"});
    rig.patch(
        &instance_path(&name),
        json!({"metadata": {"labels": label}}),
    );
    let web = format!("/apis/apps/v1/namespaces/{name}/deployments/web");
    until("the label is copied", || {
        rig.api.get(&web).to_string().contains("shop")
    });
    rig.proxy.quiet();

    let mark = rig.proxy.mark();
    rig.proxy.stall_watches(Some("deployments"));
    rig.proxy.spoil(|call| {
        let is_list = call.path == "/apis/apps/v1/deployments"
            && call.query.contains("label")
            && !call.is_watch();
        is_list.then_some(Fault::HoldReply)
    });
    rig.proxy.end_watches(Ending::Expired);
    until("the list is held", || !rig.proxy.spoiled(mark).is_empty());
    rig.proxy.quiet();
    rig.patch(&instance_path(&name), json!({"spec": {"bundleName": next}}));
    let instance = || rig.api.get(&instance_path(&name));
    until("it waits for the Deployment", || {
        instance()["status"]["objects"][0]["health"] == "InProgress"
    });
    let mark = rig.proxy.mark();
    rig.proxy.heal();
    until("the list is taken in", || {
        !rig.proxy
            .calls(mark, |call| {
                call.is_watch() && call.path.ends_with("/deployments")
            })
            .is_empty()
    });
    rig.proxy.quiet();
    let old = object_path(&name, "configmaps/old");
    assert!(!is(&instance(), "Ready") && !rig.api.get(&old).is_null());

    rig.proxy.stall_watches(None);
    rig.ready(&[&name]);
    assert!(rig.api.get(&old).is_null());
    println!("a late list: 1 fault");
    rig.uninstall(&[&name]);
}

#[test]
fn a_job_that_no_watch_shows_is_not_taken_to_have_succeeded_and_expired() {
    let mut rig = Rig::take();
    let name = rig.new_name();
    let migration = with(
        job("migrate"),
        json!({"spec": {"ttlSecondsAfterFinished": 60}}),
    );
    let later = annotated(config_map("later", ""), "core.rukpak.io/wave", "1");
    let manifests = format!("---\n{migration}\n---\n{later}");
    rig.bundle(&name, "plain", &[("manifests/all.yaml", &manifests)]);
    rig.install(&name, &name, json!({}));
    let status = |rig: &Rig| rig.api.get(&instance_path(&name))["status"].take();
    until("it waits for the Job", || {
        status(&rig)["objects"][0]["health"] == "InProgress"
    });

    // First the list fails, and then the read of the Job too.
    for refused in ["/apis/batch/v1/jobs", "/apis/batch/v1/"] {
        rig.kill();
        let mark = rig.proxy.mark();
        (rig.proxy).spoil(move |call| call.path.starts_with(refused).then_some(Fault::Refuse(503)));
        rig.revive();
        until("the list has failed thrice", || {
            let is_list = |call: &Call| call.path == "/apis/batch/v1/jobs";
            rig.proxy.calls(mark, is_list).len() >= 3
        });
        assert!(
            rig.api
                .get(&object_path(&name, "configmaps/later"))
                .is_null()
        );
        assert_eq!(status(&rig)["phase"], "Deploying");
    }
    rig.proxy.heal();
    rig.ready(&[&name]);
    println!("a Job that cannot be listed or read: 2 faults");
    rig.uninstall(&[&name]);
}

#[test]
fn an_outage_that_only_the_watches_notice_does_not_count_against_a_rollout() {
    const TIMEOUT: Duration = Duration::from_secs(12);
    let mut rig = Rig::take();
    let (name, web) = (rig.new_name(), deployment("web", 1).to_string());
    rig.bundle(&name, "plain", &[("manifests/web.json", &web)]);
    rig.install(&name, &name, json!({"timeout": format!("{TIMEOUT:?}")}));
    let instance = || rig.api.get(&instance_path(&name));
    until("it waits for the Deployment", || {
        instance()["status"]["objects"][0]["health"] == "InProgress"
    });
    rig.proxy.spoil(|_| Some(Fault::Refuse(503)));
    rig.proxy.end_watches(Ending::Dropped);
    std::thread::sleep(TIMEOUT / 4);
    let (still_away, mark) = (Instant::now(), rig.proxy.mark());
    // The controller has two watches of instances.
    until("both have been refused again", || {
        let is_watch = |call: &Call| call.path.ends_with("/bundleinstances");
        rig.proxy.calls(mark, is_watch).len() >= 3
    });
    rig.proxy.heal();

    until("it times out", || is(&instance(), "Degraded"));
    assert!(still_away.elapsed() >= TIMEOUT);
    println!("an outage in a wait for health: 1 fault");
    rig.uninstall(&[&name]);
}
