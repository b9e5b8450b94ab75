//! Plugins that misbehave harm only their own instances.

use std::fs;

use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, eventually};
use serde_json::{Value, json};

use crate::classes::{Class, guest, rendering};

/// This code prints once, however deep the recursion. Address 96 records that it has.
const SAY: &str = "(if (i32.eqz (i32.load (i32.const 96)))
    (then (call $write (call $stderr) $text (i32.const 64)) (i32.store (i32.const 96) (i32.const 1))))";
const SLEEP: &str = "(call $wait (call $timer (i64.const -1)))";

/// Returns the controller's anonymous memory, in MiB.
fn memory() -> u64 {
    let pid = cluster().controller.lock().as_ref().unwrap().pid();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.split_once("RssAnon:").unwrap().1;
    line.split_whitespace()
        .next()
        .unwrap()
        .parse::<u64>()
        .unwrap()
        >> 10
}

#[test]
fn each_fault_is_a_render_failure_with_its_cause_and_leaves_no_memory_behind() {
    let t = Test::alone("faults");
    // Fills the cache, so that no compile of a built-in plugin is in the first figure.
    t.wait_for_probe_install();
    cluster().start_controller(&["--max-render-memory", "128Mi"]);
    t.wait_for_probe_install();
    let before = memory();

    let hoard = "(loop $more (memory.fill (i32.shl (memory.grow (i32.const 16)) (i32.const 16))
        (i32.const 1) (i32.const 0x100000)) (br $more))";
    let chatter = "(local.set $i (call $stderr))
        (loop $more (call $write (local.get $i) $text (i32.const 64)) (br $more))";
    let flood = "(call $objects (i32.const 0x10000) (i32.const 0x60000) (i32.const 10_000))";
    let brief = json!({"timeout": "500ms"});
    let faults = [
        (
            "(loop $spin (br $spin))",
            brief.clone(),
            ["spec.limits", "time limit of 500ms"],
        ),
        (SLEEP, brief.clone(), ["spec.limits", "time limit of 500ms"]),
        (chatter, brief, ["time limit of 500ms", "words last"]),
        (
            "(drop (call $render))",
            json!({}),
            ["crashed", "call stack exhausted"],
        ),
        ("unreachable", json!({}), ["crashed", "unreachable"]),
        (
            hoard,
            json!({"memory": "32Mi"}),
            ["spec.limits", "limit of 32 MiB"],
        ),
        (
            hoard,
            json!({"memory": "2Gi"}),
            ["--max-render-memory", "limit of 128 MiB"],
        ),
        (flood, json!({}), ["--max-output-size", "limit of 64 MiB"]),
        (
            "(call $objects $text (i32.const 1))",
            json!({}),
            ["not a JSON object", "line 1"],
        ),
    ];
    let running = faults.map(|(body, limits, cause)| {
        let plugin = guest(&format!("{SAY} {body}"), "last\x07\x1b[1mwords\n");
        let class = Class::of(&t, &plugin, json!({"limits": limits}));
        (class.install(json!({})), class, cause)
    });
    t.wait_for_probe_install();
    for (app, _, cause) in &running {
        let message = app.unready("RenderFailed");
        assert_has(&message, cause);
        assert_has(&message, &["it said:", "last [1mwords"]);
        assert!(message.len() <= 4096 && !message.contains(char::is_control));
    }

    running.iter().for_each(|(app, ..)| app.uninstall());
    drop(running);
    eventually(|| match memory() {
        after if after <= before + 8 => Ok(()),
        after => Err(format!("{before} MiB have become {after}")),
    });
}

/// No call of the bad plugin ends while the test runs, so the others cannot have waited for one.
#[test]
fn more_stuck_instances_than_workers_hold_up_no_other_class() {
    let t = Test::alone("starve");
    cluster().start_controller(&["--render-timeout", "1h"]);
    let stuck = Class::of(&t, &guest(SLEEP, ""), json!({}));
    let first = stuck.install(json!({}));
    let bundle = first.get()["spec"]["bundleName"].take();
    let mut apps = vec![first];
    apps.extend((1..40).map(|_| t.install(bundle.as_str().unwrap(), json!({}))));
    let is_busy = |status: Value| status["conditions"].to_string().contains("ProvisionerBusy");
    eventually(
        || match apps.iter().filter(|app| is_busy(app.status())).count() {
            36 => Ok(()),
            busy => Err(format!("{busy} have no turn")),
        },
    );

    t.wait_for_probe_install();
    let good = Class::of(&t, &rendering(&config_map("a", "")), json!({}));
    good.install(json!({})).ready();
}

#[test]
fn forged_marks_take_nothing_and_give_nothing_away() {
    let t = Test::start("forger");
    let victim = t.install(&t.bundle(&[&config_map("theirs", "real")]), json!({}));
    victim.ready();
    let real = t.get(&config_map("theirs", ""));
    let forged = |name| {
        let marks = &real["metadata"];
        let metadata = json!({
            "labels": marks["labels"],
            "annotations": marks["annotations"],
            "ownerReferences": marks["ownerReferences"],
        });
        let object = with(config_map(name, "forged"), json!({"metadata": metadata}));
        Class::of(&t, &rendering(&object), json!({}))
    };

    let taking = forged("theirs");
    assert_has(
        &taking.install(json!({})).unready("OwnershipConflict"),
        &[&victim.name],
    );
    assert_eq!(t.get(&config_map("theirs", "")), real);

    let planting = forged("planted");
    let app = planting.install(json!({}));
    app.ready();
    let marks = t.get(&config_map("planted", ""))["metadata"].to_string();
    assert!(
        marks.contains(&app.name) && !marks.contains(&format!("{:?}", victim.name)),
        "{marks}"
    );
}
