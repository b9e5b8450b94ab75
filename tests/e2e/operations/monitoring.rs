//! Tests metrics, logs and alerts.

use std::fs::{self, File};
use std::process::Command;

use kitbag_harness::tools;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::kitbag_binary;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, until};
use serde_json::{Value, json};

use super::{Controller, checkout, manifests, printed};

/// promtool prints some of its findings to stdout.
fn passes(promtool: &mut Command) {
    let output = promtool.output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&said)
    );
}

fn rules(command: &mut Command) -> Vec<Value> {
    let rule = printed(command, "PrometheusRule");
    rule["spec"]["groups"][0]["rules"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn metrics_and_json_logs_tell_what_happened() {
    let t = Test::alone("metered");
    cluster().kill_controller();
    let logged = cluster().log().len();
    let controller = Controller::start(&["--log-format=json"]);
    let reads = |series: &str, value| {
        until(&format!("{series} is {value:?}"), || {
            controller.metric(series) == value
        })
    };
    let gauge = |gauge: &str, name: &str| {
        format!(r#"kitbag_instance_{gauge}{{name="{name}",install_namespace="metered"}}"#)
    };

    let map = config_map("a", "1");
    let good = t.install(&t.bundle(&[&map]), json!({}));
    let broken = t.bundle_of("helm", &t.chart_directory("{{ fail \"no\" }}"), "1.0.0");
    let bad = t.install(&broken, json!({}));
    reads(&gauge("ready", &good.name), Some(1));
    reads(&gauge("degraded", &good.name), Some(0));
    reads(&gauge("degraded", &bad.name), Some(1));
    reads(&gauge("ready", &bad.name), Some(0));
    reads(
        r#"kitbag_render_duration_seconds_count{class="plain",result="success"}"#,
        Some(1),
    );
    reads(r#"kitbag_applies_total{result="created"}"#, Some(1));
    for series in [
        r#"kitbag_render_duration_seconds_count{class="helm",result="error"}"#,
        r#"kitbag_pull_duration_seconds_count{result="success"}"#,
        r#"kitbag_reconcile_duration_seconds_count{kind="BundleInstance"}"#,
        "kitbag_leader",
    ] {
        assert!(controller.metric(series) > Some(0), "{series}");
    }
    t.delete(&map);
    reads("kitbag_drift_repairs_total", Some(1));
    bad.set(json!({"suspend": true}));
    reads(&gauge("suspended", &bad.name), Some(1));
    good.uninstall();
    reads(r#"kitbag_prunes_total{result="deleted"}"#, Some(1));
    reads(&gauge("ready", &good.name), None);
    assert_eq!(controller.code("/other"), Some(404));

    let (_, text) = controller.get("/metrics").unwrap();
    let scrape = File::open(t.directory(&[("scrape", &text)]).join("scrape")).unwrap();
    passes(
        tools::promtool()
            .unwrap()
            .args(["check", "metrics"])
            .stdin(scrape),
    );
    let manual = fs::read_to_string(checkout("docs/reference/metrics.md")).unwrap();
    for declared in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        assert_has(&manual, &[declared.split(' ').next().unwrap()]);
    }

    drop(controller);
    let log = cluster().log();
    let lines: Vec<Value> = log[logged..]
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let repair = lines
        .iter()
        .find(|line| line["reason"] == "DriftRepaired")
        .unwrap();
    assert_eq!(
        json!([repair["level"], repair["name"]]),
        json!(["INFO", good.name])
    );
}

#[test]
fn a_fatal_error_is_a_line_of_json_too() {
    let directory = tempfile::tempdir().unwrap();
    let mut controller = Command::new(kitbag_binary());
    controller.args(["controller", "--log-format=json", "--context=none"]);
    let output = controller
        .env("KUBECONFIG", directory.path().join("missing"))
        .output()
        .unwrap();
    let line: Value = serde_json::from_slice(&output.stderr).unwrap();
    assert_eq!(
        (output.status.code(), &line["level"]),
        (Some(1), &json!("ERROR"))
    );
}

#[test]
fn alerts_fire_when_they_should_and_only_then() {
    let rule = printed(&mut manifests(&["--monitoring"]), "PrometheusRule");
    let directory = tempfile::tempdir().unwrap();
    fs::write(
        directory.path().join("rules.json"),
        rule["spec"].to_string(),
    )
    .unwrap();
    fs::write(
        directory.path().join("alerts.yaml"),
        include_str!("alerts.yaml"),
    )
    .unwrap();
    for args in [
        ["check", "rules", "rules.json"],
        ["test", "rules", "alerts.yaml"],
    ] {
        passes(
            tools::promtool()
                .unwrap()
                .args(args)
                .current_dir(&directory),
        );
    }
}

#[test]
fn each_alert_has_a_runbook_whose_address_follows_the_template() {
    for rule in rules(&mut manifests(&["--monitoring"])) {
        let runbook = checkout(rule["annotations"]["runbook_url"].as_str().unwrap());
        assert_has(
            &fs::read_to_string(runbook).unwrap(),
            &[rule["alert"].as_str().unwrap()],
        );
    }
    let first_url = |flags: &[&str]| {
        let mut command = manifests(&[&["--monitoring"], flags].concat());
        command.env("RUNBOOK_URL_TEMPLATE", "https://a.example/%s");
        rules(&mut command)[0]["annotations"]["runbook_url"].clone()
    };
    assert_eq!(first_url(&[]), "https://a.example/KitbagControllerDown");
    assert_eq!(
        first_url(&["--runbook-url-template=https://b.example/a%20{{b/%s.md"]),
        "https://b.example/a%20%7B%7Bb/KitbagControllerDown.md"
    );
}

#[test]
fn prometheus_is_named_by_flags() {
    let flags = [
        "--monitoring",
        "--prometheus-label=release=main",
        "--prometheus-service-account=a/b",
    ];
    let get = |kind| printed(&mut manifests(&flags), kind);
    assert_eq!(
        get("ServiceMonitor")["metadata"]["labels"]["release"],
        "main"
    );
    assert_eq!(
        get("RoleBinding")["subjects"],
        json!([{"kind": "ServiceAccount", "namespace": "a", "name": "b"}])
    );
}

#[test]
fn a_shard_gets_a_deployment_an_alert_and_a_label_on_its_metrics() {
    let text = tools::output(&mut manifests(&["--monitoring", "--shard=data"])).unwrap();
    assert_has(&text, &["name: kitbag-data", "--shard=data"]);
    let down = rules(&mut manifests(&["--monitoring", "--shard=data"]))[0]["expr"].take();
    assert_has(down.as_str().unwrap(), &[r#"shard="""#, r#"shard="data""#]);

    let t = Test::alone("gauged");
    let others = t.install(&t.bundle(&[&config_map("settings", "")]), json!({}));
    others.ready();
    let shard = Controller::start(&["--shard=data"]);
    assert_eq!(shard.metric(r#"kitbag_leader{shard="data"}"#), Some(1));
    t.wait_for_probe_install();
    assert!(!shard.get("/metrics").unwrap().1.contains(&others.name));
}
