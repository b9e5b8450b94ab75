//! A revision or a record is damaged or missing. The tests try each way to recover.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use kitbag_test_support::assert_has;
use kitbag_test_support::invariants::condition;
use serde_json::{Value, json};

use super::cluster::{FaultCluster, instance_path, is};
use super::outcome::{Case, Differences, names, observe};
use super::proxy::Call;
use super::scenario::{BUNDLES, Step, baseline};

const KEY: &str = "json.gz";
const RENDER: &str = "core.rukpak.io/render-requested-at";

/// A copy of one of an instance's Secrets in the system namespace.
pub struct Stored {
    path: String,
    secret: Value,
}

impl Stored {
    pub fn read(cluster: &FaultCluster, instance: &str, suffix: &str) -> Self {
        let path = format!("/api/v1/namespaces/kitbag-system/secrets/kitbag.{instance}.{suffix}");
        Self {
            secret: cluster.api.get(&path),
            path,
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD
            .decode(self.secret["data"][KEY].as_str().unwrap())
            .unwrap()
    }

    pub fn write(&self, cluster: &FaultCluster, bytes: Option<&[u8]>) {
        let data = json!({KEY: bytes.map(|bytes| BASE64_STANDARD.encode(bytes))});
        cluster.patch(&self.path, json!({"data": data}));
    }

    fn damage(&self, cluster: &mut FaultCluster, damage: Damage) {
        let mut bytes = self.bytes();
        // The damage lies past the gzip header, whose time stamp nothing reads.
        let place = cluster.random.usize(10..bytes.len());
        match damage {
            Damage::Changed => bytes[place] ^= 0xff,
            Damage::Cut => bytes.truncate(place),
            Damage::Emptied => return self.write(cluster, None),
            Damage::Deleted => return cluster.delete(&self.path),
        }
        self.write(cluster, Some(&bytes));
    }

    fn restore(&self, cluster: &FaultCluster) {
        if cluster.api.get(&self.path).is_null() {
            let mut secret = self.secret.clone();
            secret["metadata"]["resourceVersion"].take();
            cluster.create(&secret);
        } else {
            self.write(cluster, Some(&self.bytes()));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Damage {
    Changed,
    Cut,
    Emptied,
    Deleted,
}

fn degraded_condition(cluster: &FaultCluster, name: &str) -> String {
    condition(&cluster.api.get(&instance_path(name))["status"], "Degraded").to_string()
}

/// Installs an instance for each kind of damage to each Secret. Asserts that each reports it and
/// changes nothing.
fn damaged(cluster: &mut FaultCluster) -> (Vec<Case>, Vec<Stored>) {
    baseline(cluster);
    let damages = [
        Damage::Changed,
        Damage::Cut,
        Damage::Emptied,
        Damage::Deleted,
    ];
    let plans = ["record", "revision-1-0"]
        .map(|suffix| damages.map(|damage| (suffix, damage)))
        .concat();
    let mut cases: Vec<_> = plans.iter().map(|_| Case::new(cluster)).collect();
    Step::Install.take(cluster, &mut cases);
    cluster.kill_controller();
    let (position, mut secrets) = (cluster.proxy.position(), Vec::new());
    for (case, (suffix, damage)) in cases.iter().zip(&plans) {
        let stored = Stored::read(cluster, &case.name, suffix);
        stored.damage(cluster, *damage);
        secrets.push(stored);
    }
    cluster.start_controller();
    cluster.wait(&names(&cases), |_, instance| {
        is(instance, "Degraded") && is(instance, "Installed")
    });
    for (case, (suffix, damage)) in cases.iter().zip(&plans) {
        let state = if *damage == Damage::Deleted {
            "missing"
        } else {
            "damaged"
        };
        let cause = format!("kitbag.{}.{suffix}: it is {state}", case.name);
        assert_has(
            &degraded_condition(cluster, &case.name),
            &["StorageFailed", &cause, "restore it", RENDER],
        );
    }
    let is_change =
        |call: &Call| call.is_write() && !call.is_event() && !call.path.ends_with("/status");
    assert_eq!(cluster.proxy.calls(position, is_change).len(), 0);
    println!(
        "damaged or missing records and revisions: {} faults",
        plans.len()
    );
    (cases, secrets)
}

/// Waits for the end of a step, and compares these parts of its outcome with the baseline.
fn assert_ends_as(
    cluster: &mut FaultCluster,
    step: Step,
    cases: &mut [Case],
    position: usize,
    parts: &[&str],
) {
    let (mut baseline, mut differences) = (
        baseline(cluster)[&step].outcome.clone(),
        Differences::default(),
    );
    // Unlike an ordinary upgrade, a render in place of lost state keeps the password.
    if step == Step::Upgrade {
        baseline["objects"]["secrets/login"]["data"]["password"] = "of step 0".into();
    }
    for (index, mut outcome) in step
        .finish(cluster, cases, position)
        .into_iter()
        .enumerate()
    {
        // With the record lost, nothing tells whether the PersistentVolumeClaim was to be kept for
        // ever.
        let annotations =
            outcome.pointer_mut("/objects/persistentvolumeclaims~1data/metadata/annotations");
        annotations
            .unwrap()
            .as_object_mut()
            .unwrap()
            .remove("core.rukpak.io/lifecycle");
        for part in parts {
            differences.compare(
                format!("{part} of case {index}"),
                &baseline[part],
                &outcome[part],
            );
        }
    }
    differences.assert_none();
}

#[test]
fn damaged_state_that_is_restored_carries_on_as_before() {
    let mut cluster = FaultCluster::take();
    let (mut cases, secrets) = damaged(&mut cluster);
    let position = cluster.proxy.position();
    secrets.iter().for_each(|stored| stored.restore(&cluster));
    assert_ends_as(
        &mut cluster,
        Step::Install,
        &mut cases,
        position,
        &["objects", "storage", "instance"],
    );
    cluster.uninstall(&names(&cases));
}

#[test]
fn damaged_state_is_replaced_by_a_render_on_request_which_prunes_as_usual() {
    let mut cluster = FaultCluster::take();
    let (mut cases, _) = damaged(&mut cluster);
    let position = cluster.proxy.position();
    let request =
        json!({"metadata": {"annotations": {RENDER: "now"}}, "spec": {"bundleName": BUNDLES[1]}});
    cases
        .iter()
        .for_each(|case| cluster.patch(&instance_path(&case.name), request.clone()));
    assert_ends_as(
        &mut cluster,
        Step::Upgrade,
        &mut cases,
        position,
        &["objects"],
    );
    cluster.uninstall(&names(&cases));
}

#[test]
fn damaged_state_does_not_keep_a_deletion_from_removing_and_sparing_as_usual() {
    let mut cluster = FaultCluster::take();
    let (mut cases, _) = damaged(&mut cluster);
    let position = cluster.proxy.position();
    cases
        .iter()
        .for_each(|case| Step::Deletion.begin(&cluster, &case.name));
    assert_ends_as(
        &mut cluster,
        Step::Deletion,
        &mut cases,
        position,
        &["objects", "storage"],
    );
}

#[test]
fn a_rollback_to_a_damaged_revision_is_refused_and_names_the_ways_out() {
    let mut cluster = FaultCluster::take();
    let upgraded = &baseline(&mut cluster)[&Step::Upgrade].outcome;
    let mut cases = [Case::new(&mut cluster)];
    Step::Install.take(&cluster, &mut cases);
    Step::Upgrade.take(&cluster, &mut cases);
    let (name, position) = (cases[0].name.clone(), cluster.proxy.position());
    Stored::read(&cluster, &name, "revision-1-0").damage(&mut cluster, Damage::Changed);
    Step::Rollback.begin(&cluster, &name);
    cluster.wait(&[&name], |_, instance| is(instance, "Degraded"));
    assert_has(
        &degraded_condition(&cluster, &name),
        &["revision-1-0: it is damaged", "pin another revision"],
    );
    cluster.patch(
        &instance_path(&name),
        json!({"spec": {"pinnedRevision": null}}),
    );
    cluster.ready(&[&name]);
    assert_eq!(
        observe(&cluster, &mut cases, position)[0]["objects"],
        upgraded["objects"]
    );
    println!("a damaged target of a rollback: 1 fault");
    cluster.uninstall(&[&name]);
}
