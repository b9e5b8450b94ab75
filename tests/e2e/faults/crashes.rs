//! The controller or the API server is killed.

use std::io::Read;

use flate2::Compression;
use flate2::bufread::{GzDecoder, GzEncoder};
use kitbag_test_support::until;
use serde_json::{Value, json};

use super::cluster::{FaultCluster, is, object_path};
use super::injection::Point;
use super::outcome::{Case, Differences, names, observe};
use super::proxy::{Delivery, Fault};
use super::scenario::{HELD_AT_ONCE, Step, assert_same_outcomes, baseline};
use super::storage::Stored;

#[test]
fn a_kill_before_or_after_any_write_changes_no_outcome() {
    assert_same_outcomes(&mut FaultCluster::take(), "kills", |baseline| {
        let both =
            |point: &Point| [Fault::HoldRequest, Fault::HoldReply].map(|fault| point.inject(fault));
        baseline.writes().flat_map(both).collect()
    });
}

/// Kills the controller after each write of `step`. While it is down, a user asks for `instead`.
fn interrupt_with(
    cluster: &mut FaultCluster,
    step: Step,
    instead: Step,
) -> (Vec<Case>, Vec<(&'static Point, Value)>) {
    let points: Vec<_> = baseline(cluster)[&step].writes().collect();
    let mut cases: Vec<_> = points.iter().map(|_| Case::new(cluster)).collect();
    if step != Step::Install {
        Step::Install.take(cluster, &mut cases);
        // After a repair, as after any apply, the next apply changes values but no metadata.
        let paths = Vec::from_iter(
            cases
                .iter()
                .map(|case| object_path(&case.name, "configmaps/settings")),
        );
        paths
            .iter()
            .for_each(|path| cluster.patch(path, json!({"data": {"key": "edited"}})));
        paths.iter().for_each(|path| {
            until("it is repaired", || {
                cluster.api.get(path)["data"]["key"] == "1"
            })
        });
        cluster.proxy.wait_until_idle();
    }
    let injections = (cases.iter().zip(&points))
        .map(|(case, point)| (case.name.clone(), point.inject(Fault::HoldReply)));
    let (position, mut kills) = (cluster.proxy.position(), 0);
    for batch in injections.collect::<Vec<_>>().chunks(HELD_AT_ONCE) {
        kills += step
            .begin_with_faults(cluster, batch.iter().cloned().collect())
            .len();
        cluster.kill_controller();
        batch
            .iter()
            .for_each(|(name, _)| instead.begin(cluster, name));
        cluster.start_controller();
    }
    assert!(kills * 5 >= points.len() * 4, "only {kills} of {points:#?}");
    println!(
        "kills in {step:?}, followed by {instead:?}: {kills} of {} points",
        points.len()
    );
    let outcomes = instead.finish(cluster, &mut cases, position);
    (cases, points.into_iter().zip(outcomes).collect())
}

#[test]
fn a_rollback_of_an_upgrade_that_was_killed_at_any_write_restores_every_value() {
    let mut cluster = FaultCluster::take();
    let (cases, outcomes) = interrupt_with(&mut cluster, Step::Upgrade, Step::Rollback);
    let lasting = |outcome: &Value| {
        let mut objects = outcome["objects"].clone();
        // Whether these were made anew depends on how far the upgrade came.
        for key in ["configmaps/frozen", "configmaps/old"] {
            objects[key]["metadata"]["uid"].take();
        }
        objects
    };
    let installed = lasting(&baseline(&mut cluster)[&Step::Install].outcome);
    let mut differences = Differences::default();
    for (point, outcome) in outcomes {
        differences.compare(format!("{point:?}"), &installed, &lasting(&outcome));
    }
    differences.assert_none();
    cluster.uninstall(&names(&cases));
}

#[test]
fn a_deletion_of_an_install_that_was_killed_at_any_write_leaves_only_the_data() {
    let mut cluster = FaultCluster::take();
    let (_, outcomes) = interrupt_with(&mut cluster, Step::Install, Step::Deletion);
    let spared = &baseline(&mut cluster)[&Step::Deletion].outcome["objects"];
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
    let mut cluster = FaultCluster::take();
    let upgrade = &baseline(&mut cluster)[&Step::Upgrade];
    let mut cases = [Case::new(&mut cluster)];
    Step::Install.take(&cluster, &mut cases);
    let point = upgrade
        .writes()
        .find(|point| point.request.ends_with("/login"))
        .unwrap();
    let (name, position) = (cases[0].name.clone(), cluster.proxy.position());
    let triggered = Step::Upgrade.begin_with_faults(
        &cluster,
        [(name.clone(), point.inject(Fault::HoldRequest))].into(),
    );
    assert_eq!(triggered.len(), 1);
    cluster.kill_controller();

    let stored = Stored::read(&cluster, &name, "record");
    let mut record: Value = serde_json::from_reader(GzDecoder::new(&stored.bytes()[..])).unwrap();
    let hour_ago = k8s_openapi::jiff::Timestamp::now() - std::time::Duration::from_secs(3600);
    *record.pointer_mut("/content/serving/started").unwrap() = json!(hour_ago);
    let (json, mut bytes) = (record.to_string(), Vec::new());
    GzEncoder::new(json.as_bytes(), Compression::fast())
        .read_to_end(&mut bytes)
        .unwrap();
    stored.write(&cluster, Some(&bytes));

    cluster.start_controller();
    cluster.wait(&[&name], |_, instance| {
        Step::Upgrade.is_done(instance) || is(instance, "Degraded")
    });
    assert_eq!(observe(&cluster, &mut cases, position)[0], upgrade.outcome);
    cluster.uninstall(&[&name]);
}

#[test]
fn a_restart_of_the_api_server_in_mid_upgrade_changes_no_outcome() {
    let mut cluster = FaultCluster::take();
    let upgrade = &baseline(&mut cluster)[&Step::Upgrade];
    let mut points: Vec<_> = upgrade.writes().filter(|point| point.nth == 1).collect();
    cluster.random.shuffle(&mut points);
    points.truncate(8);
    let mut cases: Vec<_> = points.iter().map(|_| Case::new(&mut cluster)).collect();
    Step::Install.take(&cluster, &mut cases);
    let injections = cases
        .iter()
        .zip(points)
        .map(|(case, point)| (case.name.clone(), point.inject(Fault::HoldRequest)));
    let position = cluster.proxy.position();
    assert_eq!(
        Step::Upgrade
            .begin_with_faults(&cluster, injections.collect())
            .len(),
        cases.len()
    );

    cluster.proxy.wait_until_idle();
    cluster.restart_api_server(|proxy| {
        proxy.clear_faults();
        until("a request finds no server", || {
            !proxy
                .calls(position, |call| call.delivery == Delivery::Unreachable)
                .is_empty()
        });
    });
    let mut differences = Differences::default();
    for outcome in Step::Upgrade.finish(&cluster, &mut cases, position) {
        differences.compare("the upgrade", &upgrade.outcome, &outcome);
    }
    differences.assert_none();
    println!("API server restart: {} points", cases.len());

    let settings = object_path(&cases[0].name, "configmaps/settings");
    cluster.delete(&settings);
    until("drift is repaired", || {
        cluster.api.get(&settings)["data"]["key"] == "2"
    });
    cluster.uninstall(&names(&cases));
}
