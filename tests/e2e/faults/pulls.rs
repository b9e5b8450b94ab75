//! An unpack that meets a spoilt answer of the registry, or cannot write its status.

use std::collections::{BTreeMap, HashMap};

use serde_json::json;

use super::proxy::Fault;
use super::rig::{Rig, instance_path, is, object_path};
use super::trap::{self, Point};
use crate::support::invariants::condition;
use crate::support::objects::config_map;
use crate::support::{assert_has, until};

#[test]
fn a_spoilt_download_is_reported_and_never_applied_and_the_install_follows_once_it_is_whole() {
    let mut rig = Rig::take();
    let mut plans = HashMap::new();
    for part in ["/blobs/", "/manifests/"] {
        let corrupt = Fault::CorruptReply(rig.random.usize(..));
        for (fault, cause) in [
            (Fault::CutReply, "the registry is unreachable"),
            (Fault::ShortenReply, "digest"),
            (corrupt, "digest"),
            (Fault::Refuse(429), "429"),
            (Fault::Refuse(500), "500"),
        ] {
            plans.insert(rig.new_name(), (part, fault, cause));
        }
    }
    let (rules, mark) = (plans.clone(), rig.registry.mark());
    rig.registry.spoil(move |call| {
        let (part, fault, _) = rules.get(call.case()?)?;
        call.path.contains(part).then_some(*fault)
    });
    let names: Vec<_> = plans.keys().map(String::as_str).collect();
    for name in &names {
        rig.bundle(
            name,
            "plain",
            &[("manifests/a.json", &config_map("a", name).to_string())],
        );
        rig.install(name, name, json!({}));
    }

    rig.wait(&names, |_, instance| is(instance, "Degraded"));
    let (spoiled, map) = (rig.registry.spoiled(mark), |name: &str| {
        rig.api.get(&object_path(name, "configmaps/a"))
    });
    for (name, (_, _, cause)) in &plans {
        assert!(spoiled.iter().any(|call| call.case() == Some(name)));
        let instance = rig.api.get(&instance_path(name));
        let degraded = condition(&instance["status"], "Degraded").to_string();
        assert_has(
            &degraded,
            &["BundleLoadFailed", &format!("{name}:1.0.0"), cause],
        );
        assert!(map(name).is_null() && rig.bundle_status(name)["digest"].is_null());
    }
    rig.registry.heal();
    rig.ready(&names);
    for name in &names {
        assert_eq!(map(name)["data"]["key"], *name);
    }
    println!(
        "cut, short, corrupt and refused downloads: {} faults",
        plans.len()
    );
    rig.uninstall(&names);
}

#[test]
fn a_fault_at_either_write_of_a_bundles_status_changes_no_outcome() {
    let mut rig = Rig::take();
    let request = "PATCH /apis/core.rukpak.io/v1alpha1/bundles/NAME/status";
    let points = [1, 2].map(|nth| Point {
        request: request.into(),
        nth,
    });
    let traps = (points.iter()).flat_map(|point| Fault::OF_A_WRITE.map(|fault| point.trap(fault)));
    let traps = BTreeMap::from_iter(traps.map(|trap| (rig.new_name(), trap)));
    let mark = rig.proxy.mark();
    rig.proxy.spoil(trap::rule(traps.clone()));
    let (clean, manifest) = (rig.new_name(), config_map("a", "").to_string());
    for name in traps.keys().chain([&clean]) {
        rig.bundle(name, "plain", &[("manifests/a.json", &manifest)]);
    }
    let status = |rig: &Rig, name: &str| {
        until(name, || rig.bundle_status(name)["phase"] == "Unpacked");
        let mut status = rig.bundle_status(name);
        status["conditions"][0]["lastTransitionTime"].take();
        status.to_string().replace(name, "NAME")
    };
    let expected = status(&rig, &clean);
    until("each has met its fault", || {
        let spoiled = rig.proxy.spoiled(mark);
        (traps.keys()).all(|name| spoiled.iter().any(|call| call.case() == Some(name)))
    });
    for holds in [false, true] {
        if holds {
            rig.kill();
            rig.revive();
        }
        for (name, trap) in traps.iter().filter(|(_, trap)| trap.fault.holds() == holds) {
            assert_eq!(status(&rig, name), expected, "{trap:?}");
        }
    }
    println!("the writes of a Bundle's status: {} faults", traps.len());
}
