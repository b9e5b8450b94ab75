//! Faults hit an upgrade whose revision takes two Secrets and displaces the oldest of ten.

use kitbag_test_support::until;
use serde_json::json;

use super::cluster::{FaultCluster, instance_path, is, object_path};
use super::injection;
use super::outcome::{Case, Differences, names, observe};
use super::proxy::Fault;
use super::scenario::{BUNDLES, Step, baseline};

/// Creates instances that have ten revisions each.
fn with_full_history(cluster: &mut FaultCluster, count: usize) -> Vec<Case> {
    let mut cases: Vec<_> = (0..count).map(|_| Case::new(cluster)).collect();
    let position = cluster.proxy.position();
    for case in &cases {
        cluster.install(&case.name, BUNDLES[0], json!({"config": {"padding": true}}));
    }
    cluster.ready(&names(&cases));
    for revision in 2..=10 {
        let request = json!({"core.rukpak.io/render-requested-at": revision.to_string()});
        for case in &cases {
            let patch = json!({"metadata": {"annotations": request}});
            cluster.patch(&instance_path(&case.name), patch);
        }
        cluster.wait(&names(&cases), |_, instance| {
            is(instance, "Ready") && instance["status"]["revision"] == revision
        });
    }
    observe(cluster, &mut cases, position);
    cases
}

#[test]
fn a_fault_while_a_large_revision_displaces_the_oldest_changes_no_outcome() {
    let mut cluster = FaultCluster::take();
    baseline(&mut cluster);
    let (mut first, position) = (with_full_history(&mut cluster, 1), cluster.proxy.position());
    let expected = Step::Upgrade.take(&cluster, &mut first).remove(0);
    let mut points = injection::points(&cluster.proxy.calls(position, |_| true), &first[0].name);
    points.retain(|point| point.is_certain() && point.request.contains("/kitbag-system/"));
    let secrets = "/api/v1/namespaces/kitbag-system/secrets";
    assert_eq!(
        Vec::from_iter(points.iter().map(|point| point.request.as_str())),
        [
            format!("POST {secrets}/kitbag.NAME.revision-11-0"),
            format!("POST {secrets}/kitbag.NAME.revision-11-1"),
            format!("DELETE {secrets}"),
            format!("PUT {secrets}/kitbag.NAME.record"),
        ]
    );
    cluster.uninstall(&names(&first));

    let injections =
        (points.iter()).flat_map(|point| Fault::OF_A_WRITE.map(|fault| point.inject(fault)));
    let injections = Vec::from_iter(injections);
    let (mut cases, position) = (
        with_full_history(&mut cluster, injections.len()),
        cluster.proxy.position(),
    );
    let set = (cases.iter().map(|case| case.name.clone())).zip(injections.clone());
    let triggered = Step::Upgrade.begin_with_faults(&cluster, set.collect());
    assert_eq!(triggered.len(), injections.len());
    // The instances whose requests were not held must recover without a restart.
    let others = (names(&cases).into_iter().zip(&injections))
        .filter(|(_, injection)| !injection.fault.holds());
    cluster.ready(&Vec::from_iter(others.map(|(name, _)| name)));
    cluster.kill_controller();
    cluster.start_controller();
    let mut differences = Differences::default();
    for (injection, outcome) in injections
        .iter()
        .zip(Step::Upgrade.finish(&cluster, &mut cases, position))
    {
        differences.compare(format!("{injection:?}"), &expected, &outcome);
    }
    differences.assert_none();

    // Parts from two renders would not decode together, which shows only once they are read back.
    cluster.kill_controller();
    let paths = (cases.iter()).map(|case| object_path(&case.name, "configmaps/settings"));
    paths.clone().for_each(|path| cluster.delete(&path));
    cluster.start_controller();
    for path in paths {
        until("it is repaired", || {
            cluster.api.get(&path)["data"]["key"] == "2"
        });
    }
    println!(
        "a revision of two parts, beyond ten: {} faults",
        injections.len()
    );
    cluster.uninstall(&names(&cases));
}
