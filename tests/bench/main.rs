//! Measures the release controller on the real control plane. `cargo xtask bench [NAME]` runs it.

#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{WatchEvent, WatchParams};
use serde_json::{Value, json};
use support::api;
use support::instance::INSTANCES;
use support::objects::*;
use support::test::Test;
use support::world::{WORLD, is_write};

fn main() {
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let benchmarks: [(&str, fn()); 3] = [
        ("drift", drift),
        ("instances", instances),
        // Last, since its Secrets stay.
        ("unrelated", unrelated),
    ];
    for (name, run) in benchmarks {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            println!("{name}");
            run();
        }
    }
}

/// A field of the controller's `/proc/PID/status`, in MiB.
fn memory(field: &str) -> f64 {
    let pid = WORLD.controller.lock().as_ref().unwrap().pid();
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

/// POSTs objects over 16 connections, as fast as the server takes them.
fn post_all(objects: impl Iterator<Item = Value>, namespace: &str) {
    let posts = objects.map(|object| {
        let request = http::Request::post(api::collection(&object, namespace))
            .header("Content-Type", "application/json");
        WORLD
            .api
            .client
            .request_text(request.body(object.to_string().into_bytes()).unwrap())
    });
    WORLD
        .api
        .runtime
        .block_on(
            stream::iter(posts)
                .buffer_unordered(16)
                .try_for_each(async |_| Ok(())),
        )
        .unwrap();
}

/// From the start of a change to the watch event that shows it undone. The baseline is a client
/// that undoes its own edit at once.
fn drift() {
    const ROUNDS: usize = 100;
    let t = Test::alone("drift");
    let maps: Vec<_> = (0..10)
        .map(|index| config_map(&format!("m{index}"), "ours"))
        .collect();
    t.install(&t.bundle(&maps.iter().collect::<Vec<_>>()), json!({}))
        .ready();
    let bare = config_map("bare", "ours");
    let version = t.create(&bare)["metadata"]["resourceVersion"].take();
    let watched = kube::Api::<ConfigMap>::namespaced(WORLD.api.client.clone(), &t.name);
    let mut events = WORLD
        .api
        .runtime
        .block_on(watched.watch(&WatchParams::default(), version.as_str().unwrap()))
        .unwrap()
        .boxed();
    let set =
        |map: &Value, value: &str| t.edit(map, "kubectl-edit", json!({"data": {"key": value}}));

    type Change<'a> = &'a dyn Fn(&Value);
    let changes: [(&str, Change); 3] = [
        ("an edit", &|map| set(map, "theirs")),
        ("a deletion", &|map| t.delete(map)),
        ("baseline", &|_| {
            ["theirs", "ours"]
                .into_iter()
                .for_each(|value| set(&bare, value))
        }),
    ];
    for (name, change) in changes {
        let round = |map| {
            std::thread::sleep(Duration::from_millis(50));
            let began = Instant::now();
            change(map);
            while !matches!(WORLD.api.runtime.block_on(events.next()).unwrap().unwrap(),
                WatchEvent::Added(map) | WatchEvent::Modified(map) if map.data.as_ref().is_some_and(|data| data["key"] == "ours"))
            {
            }
            began.elapsed()
        };
        let mut times: Vec<_> = maps.iter().cycle().take(ROUNDS).map(round).collect();
        times.sort();
        println!(
            "  {name}: median {:.1?}, 95th percentile {:.1?}",
            times[ROUNDS / 2],
            times[ROUNDS * 95 / 100]
        );
    }
    let settled = t.quiet();
    std::thread::sleep(Duration::from_secs(70));
    println!(
        "  requests in 70 s of rest: {}",
        WORLD.requests().len() - settled
    );
}

/// Resident memory before and after 10,000 Secrets of 10 kB that are no component.
fn unrelated() {
    let t = Test::alone("unrelated");
    let steady = || {
        t.quiet();
        std::thread::sleep(Duration::from_secs(5));
        memory("VmRSS")
    };
    WORLD.start_controller(&[]);
    let before = steady();
    post_all(
        (0..10_000).map(|index| secret(&format!("s{index}"), &"x".repeat(10_000))),
        &t.name,
    );
    let watched = steady();
    WORLD.start_controller(&[]);
    println!(
        "  {before:.1} MiB with none, {watched:.1} MiB once they are made, {:.1} MiB after a restart",
        steady()
    );
}

/// Instances of ten ConfigMaps, each in its own namespace, beside a client that only POSTs those.
fn instances() {
    let count = std::env::var("KITBAG_INSTANCES").map_or(200, |count| count.parse().unwrap());
    let t = Test::alone("scale");
    let maps: Vec<_> = (0..10)
        .map(|index| config_map(&format!("m{index}"), "ours"))
        .collect();
    let names =
        |prefix: &'static str| (0..count).map(move |index: usize| format!("{prefix}-{index}"));
    post_all(
        names("bare")
            .chain(names("scale-n"))
            .map(|name| namespace(&name)),
        "",
    );
    let bundle = t.bundle(&maps.iter().collect::<Vec<_>>());
    t.let_it_work();
    WORLD.start_controller(&[]);
    let start = t.quiet();

    let began = Instant::now();
    post_all(
        names("bare").flat_map(|name| maps.iter().map(move |map| placed(map.clone(), &name))),
        "",
    );
    let (bare, began) = (began.elapsed(), Instant::now());
    post_all(
        names("scale-n").map(|name| {
            ours(
                "BundleInstance",
                &name,
                json!({"bundleName": bundle, "installNamespace": name}),
            )
        }),
        "",
    );
    for name in names("scale-n").rev() {
        while WORLD.api.get(&format!("{INSTANCES}/{name}"))["status"]["phase"] != "Deployed" {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
    let ready = began.elapsed();
    let (end, ratio) = (t.quiet(), ready.as_secs_f64() / bare.as_secs_f64());
    println!("  {count} Ready in {ready:.1?}, {ratio:.1} times the bare client's {bare:.1?}");
    println!(
        "  {:.1} requests each, peak memory {:.0} MiB",
        (end - start) as f64 / count as f64,
        memory("VmHWM")
    );
    WORLD.start_controller(&[]);
    t.quiet();
    println!(
        "  writes over a restart: {}",
        WORLD.requests()[end..].iter().filter(is_write).count()
    );
}
