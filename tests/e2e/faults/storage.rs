//! A revision or a record that is damaged or missing, and each way out of that.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::life::{BUNDLES, Step, clean};
use super::outcome::{Case, Differences, names, observe};
use super::proxy::Call;
use super::rig::{Rig, instance_path, is};
use crate::support::assert_has;
use crate::support::invariants::condition;

const KEY: &str = "json.gz";
const RENDER: &str = "core.rukpak.io/render-requested-at";

/// One of an instance's Secrets in the system namespace, as it was.
pub struct Stored {
    path: String,
    secret: Value,
}

impl Stored {
    pub fn read(rig: &Rig, instance: &str, suffix: &str) -> Self {
        let path = format!("/api/v1/namespaces/kitbag-system/secrets/kitbag.{instance}.{suffix}");
        Self {
            secret: rig.api.get(&path),
            path,
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD
            .decode(self.secret["data"][KEY].as_str().unwrap())
            .unwrap()
    }

    pub fn write(&self, rig: &Rig, bytes: Option<&[u8]>) {
        let data = json!({KEY: bytes.map(|bytes| BASE64_STANDARD.encode(bytes))});
        rig.patch(&self.path, json!({"data": data}));
    }

    fn damage(&self, rig: &mut Rig, damage: Damage) {
        let mut bytes = self.bytes();
        // Past the header, whose time stamp nothing reads.
        let place = rig.random.usize(10..bytes.len());
        match damage {
            Damage::Changed => bytes[place] ^= 0xff,
            Damage::Cut => bytes.truncate(place),
            Damage::Emptied => return self.write(rig, None),
            Damage::Deleted => return rig.delete(&self.path),
        }
        self.write(rig, Some(&bytes));
    }

    fn restore(&self, rig: &Rig) {
        if rig.api.get(&self.path).is_null() {
            let mut secret = self.secret.clone();
            secret["metadata"]["resourceVersion"].take();
            rig.create(&secret);
        } else {
            self.write(rig, Some(&self.bytes()));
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

fn complaint(rig: &Rig, name: &str) -> String {
    condition(&rig.api.get(&instance_path(name))["status"], "Degraded").to_string()
}

/// Installs an instance for each damage to each Secret, and sees that it says so and changes nothing.
fn damaged(rig: &mut Rig) -> (Vec<Case>, Vec<Stored>) {
    clean(rig);
    let damages = [
        Damage::Changed,
        Damage::Cut,
        Damage::Emptied,
        Damage::Deleted,
    ];
    let plans = ["record", "revision-1-0"]
        .map(|suffix| damages.map(|damage| (suffix, damage)))
        .concat();
    let mut cases: Vec<_> = plans.iter().map(|_| Case::new(rig)).collect();
    Step::Install.take(rig, &mut cases);
    rig.kill();
    let (mark, mut secrets) = (rig.proxy.mark(), Vec::new());
    for (case, (suffix, damage)) in cases.iter().zip(&plans) {
        let stored = Stored::read(rig, &case.name, suffix);
        stored.damage(rig, *damage);
        secrets.push(stored);
    }
    rig.revive();
    rig.wait(&names(&cases), |_, instance| {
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
            &complaint(rig, &case.name),
            &["StorageFailed", &cause, "restore it", RENDER],
        );
    }
    let is_change =
        |call: &Call| call.is_write() && !call.is_event() && !call.path.ends_with("/status");
    assert_eq!(rig.proxy.calls(mark, is_change).len(), 0);
    println!(
        "damaged or missing records and revisions: {} faults",
        plans.len()
    );
    (cases, secrets)
}

/// Waits for the end of a step, and compares these parts of its outcome with the clean one's.
fn assert_ends_as(rig: &mut Rig, step: Step, cases: &mut [Case], mark: usize, parts: &[&str]) {
    let (mut clean, mut differences) = (clean(rig)[&step].outcome.clone(), Differences::default());
    // Unlike an ordinary upgrade, a render in place of lost state keeps the password.
    if step == Step::Upgrade {
        clean["objects"]["secrets/login"]["data"]["password"] = "of step 0".into();
    }
    for (index, mut outcome) in step.finish(rig, cases, mark).into_iter().enumerate() {
        // With the record lost, nobody knows whether the claim was to be kept for ever.
        let marks =
            outcome.pointer_mut("/objects/persistentvolumeclaims~1data/metadata/annotations");
        marks
            .unwrap()
            .as_object_mut()
            .unwrap()
            .remove("core.rukpak.io/lifecycle");
        for part in parts {
            differences.compare(
                format!("{part} of case {index}"),
                &clean[part],
                &outcome[part],
            );
        }
    }
    differences.assert_none();
}

#[test]
fn damaged_state_that_is_restored_carries_on_as_before() {
    let mut rig = Rig::take();
    let (mut cases, secrets) = damaged(&mut rig);
    let mark = rig.proxy.mark();
    secrets.iter().for_each(|stored| stored.restore(&rig));
    assert_ends_as(
        &mut rig,
        Step::Install,
        &mut cases,
        mark,
        &["objects", "storage", "instance"],
    );
    rig.uninstall(&names(&cases));
}

#[test]
fn damaged_state_is_replaced_by_a_render_on_request_which_prunes_as_usual() {
    let mut rig = Rig::take();
    let (mut cases, _) = damaged(&mut rig);
    let mark = rig.proxy.mark();
    let request =
        json!({"metadata": {"annotations": {RENDER: "now"}}, "spec": {"bundleName": BUNDLES[1]}});
    cases
        .iter()
        .for_each(|case| rig.patch(&instance_path(&case.name), request.clone()));
    assert_ends_as(&mut rig, Step::Upgrade, &mut cases, mark, &["objects"]);
    rig.uninstall(&names(&cases));
}

#[test]
fn damaged_state_does_not_keep_a_deletion_from_removing_and_sparing_as_usual() {
    let mut rig = Rig::take();
    let (mut cases, _) = damaged(&mut rig);
    let mark = rig.proxy.mark();
    cases
        .iter()
        .for_each(|case| Step::Deletion.begin(&rig, &case.name));
    assert_ends_as(
        &mut rig,
        Step::Deletion,
        &mut cases,
        mark,
        &["objects", "storage"],
    );
}

#[test]
fn a_rollback_to_a_damaged_revision_is_refused_and_names_the_ways_out() {
    let mut rig = Rig::take();
    let upgraded = &clean(&mut rig)[&Step::Upgrade].outcome;
    let mut cases = [Case::new(&mut rig)];
    Step::Install.take(&rig, &mut cases);
    Step::Upgrade.take(&rig, &mut cases);
    let (name, mark) = (cases[0].name.clone(), rig.proxy.mark());
    Stored::read(&rig, &name, "revision-1-0").damage(&mut rig, Damage::Changed);
    Step::Rollback.begin(&rig, &name);
    rig.wait(&[&name], |_, instance| is(instance, "Degraded"));
    assert_has(
        &complaint(&rig, &name),
        &["revision-1-0: it is damaged", "pin another revision"],
    );
    rig.patch(
        &instance_path(&name),
        json!({"spec": {"pinnedRevision": null}}),
    );
    rig.ready(&[&name]);
    assert_eq!(
        observe(&rig, &mut cases, mark)[0]["objects"],
        upgraded["objects"]
    );
    println!("a damaged target of a rollback: 1 fault");
    rig.uninstall(&[&name]);
}
