//! The life of one small chart: first with no fault, and then many times at once with one in each step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::outcome::{Case, Differences, names, observe};
use super::rig::{Rig, instance_path, is};
use super::trap::{self, Point, Trap};
use crate::support::objects::*;
use crate::support::until;

pub const BUNDLES: [&str; 3] = ["app-1", "app-2", "app-3"];
/// The Deployment of the last bundle, which the server refuses.
pub const UNFIT: &str = "unfit";
/// An instance whose request is held takes one of the controller's workers.
pub const HELD_AT_ONCE: usize = 24;
/// A fault in one step can spare a later step a request. A trap that is missed is set again.
const ROUNDS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Install,
    Upgrade,
    Rollback,
    /// It fails half-way, and the controller rolls it back.
    FailedUpgrade,
    Deletion,
}

impl Step {
    pub const ALL: [Self; 5] = [
        Self::Install,
        Self::Upgrade,
        Self::Rollback,
        Self::FailedUpgrade,
        Self::Deletion,
    ];

    pub fn begin(self, rig: &Rig, name: &str) {
        let path = instance_path(name);
        match self {
            Self::Install => rig.install(name, BUNDLES[0], json!({})),
            Self::Upgrade => rig.patch(&path, json!({"spec": {"bundleName": BUNDLES[1]}})),
            Self::Rollback => rig.patch(&path, json!({"spec": {"pinnedRevision": 1}})),
            Self::FailedUpgrade => {
                let spec = json!({"bundleName": BUNDLES[2], "pinnedRevision": null});
                rig.patch(&path, json!({"spec": spec}));
            }
            Self::Deletion => rig.delete(&path),
        }
    }

    pub fn is_done(self, instance: &Value) -> bool {
        match self {
            Self::Deletion => instance.is_null(),
            Self::FailedUpgrade => {
                is(instance, "Degraded")
                    && !is(instance, "Progressing")
                    && instance["status"]["revision"] == 1
            }
            _ => is(instance, "Ready"),
        }
    }

    /// Takes the step with no fault, and returns the outcomes.
    pub fn take(self, rig: &Rig, cases: &mut [Case]) -> Vec<Value> {
        let mark = rig.proxy.mark();
        cases.iter().for_each(|case| self.begin(rig, &case.name));
        self.finish(rig, cases, mark)
    }

    #[track_caller]
    pub fn finish(self, rig: &Rig, cases: &mut [Case], mark: usize) -> Vec<Value> {
        rig.wait(&names(cases), |_, instance| self.is_done(instance));
        observe(rig, cases, mark)
    }

    /// Begins the step with a trap for each instance, and waits until each has met it or is done.
    /// Returns those that met theirs. What the proxy holds stays held.
    pub fn run_into(self, rig: &Rig, traps: BTreeMap<String, Trap>) -> BTreeSet<String> {
        let mark = rig.proxy.mark();
        let sprung = || -> BTreeSet<String> {
            let calls = rig.proxy.spoiled(mark);
            calls
                .iter()
                .filter_map(|call| Some(call.case()?.into()))
                .collect()
        };
        let names: Vec<_> = traps.keys().map(String::as_str).collect();
        rig.proxy.spoil(trap::rule(traps.clone()));
        names.iter().for_each(|name| self.begin(rig, name));
        rig.wait(&names, |name, instance| {
            self.is_done(instance) || sprung().contains(name)
        });
        sprung()
    }
}

/// The upgrade changes `settings`, recreates `frozen`, prunes `old`, spares `data` and adds `new`.
/// The one that fails makes the same writes first, and never gets to prune.
fn template(version: usize) -> String {
    let frozen = with(
        config_map("frozen", &version.to_string()),
        json!({"immutable": true}),
    );
    let task = hook(
        job("task"),
        "pre-install,post-upgrade,pre-rollback,pre-delete",
    );
    let password = json!({"data": {"password": "{{ randAlphaNum 20 | b64enc }}"}});
    let mut objects = vec![
        config_map("settings", &version.to_string()),
        annotated(frozen, "core.rukpak.io/recreate", "true"),
        object("v1", "Secret", "login", password),
        annotated(
            task,
            "helm.sh/hook-delete-policy",
            "before-hook-creation,hook-succeeded",
        ),
    ];
    match version {
        1 => objects.extend([config_map("old", ""), claim("data")]),
        2 => {
            // It is stored with the revision, and never applied.
            let ballast = "{{ if .Values.ballast }}{{ randBytes 1100000 }}{{ end }}";
            let ballast = hook(config_map("ballast", ballast), "post-rollback");
            objects.extend([config_map("new", ""), ballast]);
        }
        _ => objects.extend([
            config_map("new", ""),
            with(deployment(UNFIT, 1), json!({"spec": {"replicas": -1}})),
        ]),
    }
    objects
        .iter()
        .map(|object| format!("---\n{object:#}\n"))
        .collect()
}

/// A step of the run with no fault.
pub struct Clean {
    pub points: Vec<Point>,
    pub outcome: Value,
}

impl Clean {
    pub fn writes(&self) -> impl Iterator<Item = &Point> {
        self.points.iter().filter(|point| point.is_write())
    }
}

/// The run is made once, by two instances. A request that depends on timing counts if both make it.
pub fn clean(rig: &mut Rig) -> &'static BTreeMap<Step, Clean> {
    static CLEAN: OnceLock<BTreeMap<Step, Clean>> = OnceLock::new();
    CLEAN.get_or_init(|| {
        for (version, name) in (1..).zip(BUNDLES) {
            let chart = format!("{{apiVersion: v2, name: app, version: {version}.0.0}}");
            let files = [
                ("Chart.yaml", &*chart),
                ("templates/all.yaml", &*template(version)),
            ];
            rig.bundle(name, "helm", &files);
            until("it is unpacked", || {
                rig.bundle_status(name)["phase"] == "Unpacked"
            });
        }
        let mut cases = [Case::new(rig), Case::new(rig)];
        let run = BTreeMap::from(Step::ALL.map(|step| {
            let mark = rig.proxy.mark();
            let mut outcomes = step.take(rig, &mut cases);
            assert_eq!(outcomes[0], outcomes[1]);
            let calls = rig.proxy.calls(mark, |_| true);
            let [mut points, others] = cases
                .each_ref()
                .map(|case| trap::points(&calls, &case.name));
            points.retain(|point| point.is_certain() || others.contains(point));
            points.sort();
            (
                step,
                Clean {
                    points,
                    outcome: outcomes.remove(0),
                },
            )
        }));
        check(&run);
        run
    })
}

/// That the clean run is itself right, and has all that the faults are to put at risk.
fn check(run: &BTreeMap<Step, Clean>) {
    let summary = |clean: &Clean| {
        let objects = &clean.outcome["objects"];
        let line = |(key, object): (&String, &Value)| {
            let name = key.split_once('/').unwrap().1;
            let is_released = object["metadata"]["labels"]["core.rukpak.io/released-by"] == "NAME";
            let step = object["metadata"]["uid"]
                .as_str()
                .unwrap()
                .trim_start_matches("of step ");
            format!(
                "{name}@{step}{}",
                if is_released { " released" } else { "" }
            )
        };
        let lines: Vec<_> = objects.as_object().unwrap().iter().map(line).collect();
        let effects = clean.outcome["effects"].as_array().unwrap().iter();
        let hooks =
            effects.filter(|effect| *effect == "POST /apis/batch/v1/namespaces/NAME/jobs/task");
        let stored = clean.outcome["storage"].as_array().unwrap();
        json!([
            lines.join(", "),
            objects["secrets/login"]["data"]["password"],
            hooks.count(),
            stored.len()
        ])
    };
    let expected = json!([
        [
            "frozen@0, old@0, settings@0, data@0, login@0",
            "of step 0",
            1,
            2
        ],
        [
            "frozen@1, new@1, settings@0, data@0 released, login@0",
            "of step 1",
            1,
            3
        ],
        [
            "frozen@2, old@2, settings@0, data@0, login@0",
            "of step 0",
            1,
            3
        ],
        [
            "frozen@3, old@2, settings@0, data@0, login@0",
            "of step 0",
            1,
            4
        ],
        ["data@0 released", null, 1, 0],
    ]);
    assert_eq!(Value::from_iter(run.values().map(summary)), expected);
    let clears_storage =
        |point: &Point| point.request == "DELETE /api/v1/namespaces/kitbag-system/secrets";
    assert!(run[&Step::Deletion].writes().any(clears_storage));
}

/// The traps of one instance.
type Plan = BTreeMap<Step, Trap>;

/// Springs each trap in some instance's life, and compares every step's outcome with the clean one.
/// Where a trap holds a request, the controller is killed.
pub fn survives(rig: &mut Rig, what: &str, mut traps_of: impl FnMut(&Clean) -> Vec<Trap>) {
    let (mut plans, mut total) = (Vec::<Plan>::new(), 0);
    for (step, clean) in clean(rig) {
        let mut traps = traps_of(clean);
        rig.random.shuffle(&mut traps);
        total += traps.len();
        plans.resize_with(plans.len().max(traps.len()), Plan::new);
        for (plan, trap) in plans.iter_mut().zip(traps) {
            plan.insert(*step, trap);
        }
    }
    for _ in 0..ROUNDS {
        if !plans.is_empty() {
            plans = live(rig, &plans);
        }
    }
    let mut missed = plans.iter().flat_map(Plan::values);
    assert!(
        plans.len() * 20 < total && !missed.any(|trap| trap.point.is_certain()),
        "these traps were never sprung: {plans:#?}"
    );
    println!(
        "{what}: {} of {total} points; missed {plans:?}",
        total - plans.len()
    );
}

/// One life for each plan. Returns a plan for each trap that was not sprung.
fn live(rig: &mut Rig, plans: &[Plan]) -> Vec<Plan> {
    let mut cases: Vec<_> = plans.iter().map(|_| Case::new(rig)).collect();
    let mut missed = Vec::new();
    for (&step, clean) in clean(rig) {
        let (mark, mut traps) = (rig.proxy.mark(), Vec::new());
        for (case, plan) in cases.iter().zip(plans) {
            match plan.get(&step) {
                Some(trap) => traps.push((case.name.clone(), trap.clone())),
                None => step.begin(rig, &case.name),
            }
        }
        let kills = traps.iter().any(|(_, trap)| trap.fault.holds());
        for batch in traps.chunks(if kills { HELD_AT_ONCE } else { usize::MAX }) {
            let sprung = step.run_into(rig, batch.iter().cloned().collect());
            if kills {
                rig.kill();
                rig.revive();
            }
            let unsprung = batch.iter().filter(|(name, _)| !sprung.contains(name));
            missed.extend(unsprung.map(|(_, trap)| Plan::from([(step, trap.clone())])));
        }
        let mut differences = Differences::default();
        for (index, outcome) in step.finish(rig, &mut cases, mark).iter().enumerate() {
            let about = format!(
                "{} after {step:?}, with {:?}",
                cases[index].name, plans[index]
            );
            differences.compare(about, &clean.outcome, outcome);
        }
        differences.assert_none();
        rig.proxy.heal();
    }
    missed
}
