//! The controller is killed, or the API server is.

use std::io::Read;

use flate2::Compression;
use flate2::bufread::{GzDecoder, GzEncoder};
use serde_json::{Value, json};

use super::life::{HELD_AT_ONCE, Step, clean, survives};
use super::outcome::{Case, Differences, names, observe};
use super::proxy::{Fate, Fault};
use super::rig::{Rig, is, object_path};
use super::storage::Stored;
use super::trap::Point;
use crate::support::until;

#[test]
fn a_kill_before_or_after_any_write_changes_no_outcome() {
    survives(&mut Rig::take(), "kills", |clean| {
        let both =
            |point: &Point| [Fault::HoldRequest, Fault::HoldReply].map(|fault| point.trap(fault));
        clean.writes().flat_map(both).collect()
    });
}

/// Kills the controller after each write of `step`. While it is down, a person asks for `instead`.
fn changes_of_mind(
    rig: &mut Rig,
    step: Step,
    instead: Step,
) -> (Vec<Case>, Vec<(&'static Point, Value)>) {
    let points: Vec<_> = clean(rig)[&step].writes().collect();
    let mut cases: Vec<_> = points.iter().map(|_| Case::new(rig)).collect();
    if step != Step::Install {
        Step::Install.take(rig, &mut cases);
        // After a repair, as after any apply, the next apply changes values but no metadata.
        let paths = Vec::from_iter(
            cases
                .iter()
                .map(|case| object_path(&case.name, "configmaps/settings")),
        );
        paths
            .iter()
            .for_each(|path| rig.patch(path, json!({"data": {"key": "edited"}})));
        paths
            .iter()
            .for_each(|path| until("it is repaired", || rig.api.get(path)["data"]["key"] == "1"));
        rig.proxy.quiet();
    }
    let traps = (cases.iter().zip(&points))
        .map(|(case, point)| (case.name.clone(), point.trap(Fault::HoldReply)));
    let (mark, mut kills) = (rig.proxy.mark(), 0);
    for batch in traps.collect::<Vec<_>>().chunks(HELD_AT_ONCE) {
        kills += step.run_into(rig, batch.iter().cloned().collect()).len();
        rig.kill();
        batch.iter().for_each(|(name, _)| instead.begin(rig, name));
        rig.revive();
    }
    assert!(kills * 5 >= points.len() * 4, "only {kills} of {points:#?}");
    println!(
        "kills in {step:?}, followed by {instead:?}: {kills} of {} points",
        points.len()
    );
    let outcomes = instead.finish(rig, &mut cases, mark);
    (cases, points.into_iter().zip(outcomes).collect())
}

#[test]
fn a_rollback_of_an_upgrade_that_was_killed_at_any_write_restores_every_value() {
    let mut rig = Rig::take();
    let (cases, outcomes) = changes_of_mind(&mut rig, Step::Upgrade, Step::Rollback);
    let lasting = |outcome: &Value| {
        let mut objects = outcome["objects"].clone();
        // Whether these were made anew depends on how far the upgrade came.
        for key in ["configmaps/frozen", "configmaps/old"] {
            objects[key]["metadata"]["uid"].take();
        }
        objects
    };
    let installed = lasting(&clean(&mut rig)[&Step::Install].outcome);
    let mut differences = Differences::default();
    for (point, outcome) in outcomes {
        differences.compare(format!("{point:?}"), &installed, &lasting(&outcome));
    }
    differences.assert_none();
    rig.uninstall(&names(&cases));
}

#[test]
fn a_deletion_of_an_install_that_was_killed_at_any_write_leaves_only_the_data() {
    let mut rig = Rig::take();
    let (_, outcomes) = changes_of_mind(&mut rig, Step::Install, Step::Deletion);
    let spared = &clean(&mut rig)[&Step::Deletion].outcome["objects"];
    let left = |objects: &Value| {
        let objects = objects.as_object().unwrap().iter();
        Value::from_iter(objects.map(|(key, object)| (key, object["metadata"].clone())))
    };
    let mut differences = Differences::default();
    for (point, outcome) in outcomes {
        let had_data = outcome["effects"]
            .to_string()
            .contains("persistentvolumeclaims");
        let expected = json!([if had_data { left(spared) } else { json!({}) }, []]);
        let found = json!([left(&outcome["objects"]), outcome["storage"]]);
        differences.compare(format!("{point:?}"), &expected, &found);
    }
    differences.assert_none();
}

#[test]
fn an_hour_with_no_controller_does_not_count_against_an_upgrade() {
    let mut rig = Rig::take();
    let upgrade = &clean(&mut rig)[&Step::Upgrade];
    let mut cases = [Case::new(&mut rig)];
    Step::Install.take(&rig, &mut cases);
    let point = upgrade
        .writes()
        .find(|point| point.request.ends_with("/login"))
        .unwrap();
    let (name, mark) = (cases[0].name.clone(), rig.proxy.mark());
    let sprung = Step::Upgrade.run_into(
        &rig,
        [(name.clone(), point.trap(Fault::HoldRequest))].into(),
    );
    assert_eq!(sprung.len(), 1);
    rig.kill();

    let stored = Stored::read(&rig, &name, "record");
    let mut record: Value = serde_json::from_reader(GzDecoder::new(&stored.bytes()[..])).unwrap();
    let hour_ago = k8s_openapi::jiff::Timestamp::now() - std::time::Duration::from_secs(3600);
    *record.pointer_mut("/content/serving/started").unwrap() = json!(hour_ago);
    let (json, mut bytes) = (record.to_string(), Vec::new());
    GzEncoder::new(json.as_bytes(), Compression::fast())
        .read_to_end(&mut bytes)
        .unwrap();
    stored.write(&rig, Some(&bytes));

    rig.revive();
    rig.wait(&[&name], |_, instance| {
        Step::Upgrade.is_done(instance) || is(instance, "Degraded")
    });
    assert_eq!(observe(&rig, &mut cases, mark)[0], upgrade.outcome);
    rig.uninstall(&[&name]);
}

#[test]
fn a_restart_of_the_api_server_in_mid_upgrade_changes_no_outcome() {
    let mut rig = Rig::take();
    let upgrade = &clean(&mut rig)[&Step::Upgrade];
    let mut points: Vec<_> = upgrade.writes().filter(|point| point.nth == 1).collect();
    rig.random.shuffle(&mut points);
    points.truncate(8);
    let mut cases: Vec<_> = points.iter().map(|_| Case::new(&mut rig)).collect();
    Step::Install.take(&rig, &mut cases);
    let traps = cases
        .iter()
        .zip(points)
        .map(|(case, point)| (case.name.clone(), point.trap(Fault::HoldRequest)));
    let mark = rig.proxy.mark();
    assert_eq!(
        Step::Upgrade.run_into(&rig, traps.collect()).len(),
        cases.len()
    );

    rig.proxy.quiet();
    rig.restart_api_server(|proxy| {
        proxy.heal();
        until("a request finds no server", || {
            !proxy
                .calls(mark, |call| call.fate == Fate::Unreachable)
                .is_empty()
        });
    });
    let mut differences = Differences::default();
    for outcome in Step::Upgrade.finish(&rig, &mut cases, mark) {
        differences.compare("the upgrade", &upgrade.outcome, &outcome);
    }
    differences.assert_none();
    println!("API server restart: {} points", cases.len());

    let settings = object_path(&cases[0].name, "configmaps/settings");
    rig.delete(&settings);
    until("drift is repaired", || {
        rig.api.get(&settings)["data"]["key"] == "2"
    });
    rig.uninstall(&names(&cases));
}
