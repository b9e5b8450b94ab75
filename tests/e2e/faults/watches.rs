//! Watches that are dropped, expire or lag.

use std::collections::HashSet;

use serde_json::json;

use super::life::{Step, clean, survives};
use super::outcome::{Case, Differences};
use super::proxy::{Call, Ending, Fault};
use super::rig::{Rig, instance_path, is, object_path};
use crate::support::objects::{config_map, deployment};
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
