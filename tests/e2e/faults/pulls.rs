//! The registry sends a faulty answer, or a write of a Bundle's status fails.

use std::collections::{BTreeMap, HashMap};

use kitbag_test_support::invariants::condition;
use kitbag_test_support::objects::config_map;
use kitbag_test_support::{assert_has, until};
use serde_json::json;

use super::cluster::{FaultCluster, instance_path, is, object_path};
use super::injection::{self, Point};
use super::proxy::Fault;

#[test]
fn a_faulty_download_is_reported_and_never_applied_and_the_install_follows_once_it_is_whole() {
    let mut cluster = FaultCluster::take();
    let mut plans = HashMap::new();
    for part in ["/blobs/", "/manifests/"] {
        let corrupt = Fault::CorruptReply(cluster.random.usize(..));
        for (fault, cause) in [
            (Fault::CutReply, "the registry is unreachable"),
            (Fault::ShortenReply, "digest"),
            (corrupt, "digest"),
            (Fault::Refuse(429), "429"),
            (Fault::Refuse(500), "500"),
        ] {
            plans.insert(cluster.new_name(), (part, fault, cause));
        }
    }
    let (rules, position) = (plans.clone(), cluster.registry.position());
    cluster.registry.inject(move |call| {
        let (part, fault, _) = rules.get(call.case()?)?;
        call.path.contains(part).then_some(*fault)
    });
    let names: Vec<_> = plans.keys().map(String::as_str).collect();
    for name in &names {
        cluster.bundle(
            name,
            "plain",
            &[("manifests/a.json", &config_map("a", name).to_string())],
        );
        cluster.install(name, name, json!({}));
    }

    cluster.wait(&names, |_, instance| is(instance, "Degraded"));
    let (faulted, map) = (cluster.registry.faulted(position), |name: &str| {
        cluster.api.get(&object_path(name, "configmaps/a"))
    });
    for (name, (_, _, cause)) in &plans {
        assert!(faulted.iter().any(|call| call.case() == Some(name)));
        let instance = cluster.api.get(&instance_path(name));
        let degraded = condition(&instance["status"], "Degraded").to_string();
        assert_has(
            &degraded,
            &["BundleLoadFailed", &format!("{name}:1.0.0"), cause],
        );
        assert!(map(name).is_null() && cluster.bundle_status(name)["digest"].is_null());
    }
    cluster.registry.clear_faults();
    cluster.ready(&names);
    for name in &names {
        assert_eq!(map(name)["data"]["key"], *name);
    }
    println!(
        "cut, short, corrupt and refused downloads: {} faults",
        plans.len()
    );
    cluster.uninstall(&names);
}

#[test]
fn a_fault_at_either_write_of_a_bundles_status_changes_no_outcome() {
    let mut cluster = FaultCluster::take();
    let request = "PATCH /apis/core.rukpak.io/v1alpha1/bundles/NAME/status";
    let points = [1, 2].map(|nth| Point {
        request: request.into(),
        nth,
    });
    let injections =
        (points.iter()).flat_map(|point| Fault::OF_A_WRITE.map(|fault| point.inject(fault)));
    let injections =
        BTreeMap::from_iter(injections.map(|injection| (cluster.new_name(), injection)));
    let position = cluster.proxy.position();
    cluster.proxy.inject(injection::rule(injections.clone()));
    let (baseline, manifest) = (cluster.new_name(), config_map("a", "").to_string());
    for name in injections.keys().chain([&baseline]) {
        cluster.bundle(name, "plain", &[("manifests/a.json", &manifest)]);
    }
    let status = |cluster: &FaultCluster, name: &str| {
        until(name, || cluster.bundle_status(name)["phase"] == "Unpacked");
        let mut status = cluster.bundle_status(name);
        status["conditions"][0]["lastTransitionTime"].take();
        status.to_string().replace(name, "NAME")
    };
    let expected = status(&cluster, &baseline);
    until("each has met its fault", || {
        let faulted = cluster.proxy.faulted(position);
        (injections.keys()).all(|name| faulted.iter().any(|call| call.case() == Some(name)))
    });
    for holds in [false, true] {
        if holds {
            cluster.kill_controller();
            cluster.start_controller();
        }
        for (name, injection) in injections
            .iter()
            .filter(|(_, injection)| injection.fault.holds() == holds)
        {
            assert_eq!(status(&cluster, name), expected, "{injection:?}");
        }
    }
    println!(
        "the writes of a Bundle's status: {} faults",
        injections.len()
    );
}
