//! Measures the time from the start of a change to the watch event that shows it undone.

use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kube::api::{WatchEvent, WatchParams};
use serde_json::{Value, json};

use crate::objects::maps;

/// Measures repairs with one instance on the cluster.
pub fn alone(rounds: usize) -> f64 {
    let t = Test::alone("drift");
    let maps = maps(10);
    let bundle = t.bundle(&maps.iter().collect::<Vec<_>>());
    t.install(&bundle, json!({})).ready();
    repairs(&t, &t.name, &maps, rounds).as_secs_f64()
}

/// Prints the times for installed ConfigMaps, and returns the median for an edit. The baseline is a
/// client that undoes its own edit at once.
pub fn repairs(t: &Test, namespace: &str, maps: &[Value], rounds: usize) -> Duration {
    let bare = placed(config_map("bare", "ours"), namespace);
    let version = t.create(&bare)["metadata"]["resourceVersion"].take();
    let (runtime, client) = (&cluster().api.runtime, cluster().api.client.clone());
    let (watched, all) = (
        kube::Api::namespaced(client, namespace),
        WatchParams::default(),
    );
    let events = runtime.block_on(watched.watch(&all, version.as_str().unwrap()));
    let mut events = events.unwrap().boxed();
    let is_undone = |event: WatchEvent<ConfigMap>| {
        matches!(event, WatchEvent::Added(map) | WatchEvent::Modified(map)
            if map.data.as_ref().is_some_and(|data| data["key"] == "ours"))
    };
    let set =
        |map: &Value, value: &str| t.edit(map, "kubectl-edit", json!({"data": {"key": value}}));

    type Change<'a> = &'a dyn Fn(&Value);
    let changes: [(&str, Change); 3] = [
        ("repair of an edit", &|map| set(map, "theirs")),
        ("repair of a deletion", &|map| t.delete(map)),
        ("an edit and its undoing", &|_| {
            set(&bare, "theirs");
            set(&bare, "ours");
        }),
    ];
    let medians = changes.map(|(name, change)| {
        let round = |map: &Value| {
            std::thread::sleep(Duration::from_millis(50));
            let began = Instant::now();
            change(&placed(map.clone(), namespace));
            while !is_undone(runtime.block_on(events.next()).unwrap().unwrap()) {}
            began.elapsed()
        };
        let mut times: Vec<_> = maps.iter().cycle().take(rounds).map(round).collect();
        times.sort();
        let (median, high) = (times[rounds / 2], times[rounds * 95 / 100]);
        println!("  {name}: median {median:.1?}, 95th percentile {high:.1?}");
        median
    });
    medians[0]
}
