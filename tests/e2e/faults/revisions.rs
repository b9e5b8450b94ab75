//! An upgrade whose revision takes two Secrets, and pushes the oldest of ten out.

use serde_json::json;

use super::life::{BUNDLES, Step, clean};
use super::outcome::{Case, Differences, names, observe};
use super::proxy::Fault;
use super::rig::{Rig, instance_path, is, object_path};
use super::trap;
use crate::support::until;

/// Instances that have ten revisions.
fn with_full_history(rig: &mut Rig, count: usize) -> Vec<Case> {
    let mut cases: Vec<_> = (0..count).map(|_| Case::new(rig)).collect();
    let mark = rig.proxy.mark();
    for case in &cases {
        rig.install(&case.name, BUNDLES[0], json!({"config": {"ballast": true}}));
    }
    rig.ready(&names(&cases));
    for revision in 2..=10 {
        let request = json!({"core.rukpak.io/render-requested-at": revision.to_string()});
        for case in &cases {
            let patch = json!({"metadata": {"annotations": request}});
            rig.patch(&instance_path(&case.name), patch);
        }
        rig.wait(&names(&cases), |_, instance| {
            is(instance, "Ready") && instance["status"]["revision"] == revision
        });
    }
    observe(rig, &mut cases, mark);
    cases
}

#[test]
fn a_fault_while_a_large_revision_displaces_the_oldest_changes_no_outcome() {
    let mut rig = Rig::take();
    clean(&mut rig);
    let (mut first, mark) = (with_full_history(&mut rig, 1), rig.proxy.mark());
    let expected = Step::Upgrade.take(&rig, &mut first).remove(0);
    let mut points = trap::points(&rig.proxy.calls(mark, |_| true), &first[0].name);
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
    rig.uninstall(&names(&first));

    let traps = (points.iter()).flat_map(|point| Fault::OF_A_WRITE.map(|fault| point.trap(fault)));
    let traps = Vec::from_iter(traps);
    let (mut cases, mark) = (with_full_history(&mut rig, traps.len()), rig.proxy.mark());
    let set = (cases.iter().map(|case| case.name.clone())).zip(traps.clone());
    let sprung = Step::Upgrade.run_into(&rig, set.collect());
    assert_eq!(sprung.len(), traps.len());
    // The others must get over their fault with no restart.
    let others = (names(&cases).into_iter().zip(&traps)).filter(|(_, trap)| !trap.fault.holds());
    rig.ready(&Vec::from_iter(others.map(|(name, _)| name)));
    rig.kill();
    rig.revive();
    let mut differences = Differences::default();
    for (trap, outcome) in traps
        .iter()
        .zip(Step::Upgrade.finish(&rig, &mut cases, mark))
    {
        differences.compare(format!("{trap:?}"), &expected, &outcome);
    }
    differences.assert_none();

    // Parts of two renders would not open, which shows only once they are read back.
    rig.kill();
    let paths = (cases.iter()).map(|case| object_path(&case.name, "configmaps/settings"));
    paths.clone().for_each(|path| rig.delete(&path));
    rig.revive();
    for path in paths {
        until("it is repaired", || {
            rig.api.get(&path)["data"]["key"] == "2"
        });
    }
    println!(
        "a revision of two parts, beyond ten: {} faults",
        traps.len()
    );
    rig.uninstall(&names(&cases));
}
