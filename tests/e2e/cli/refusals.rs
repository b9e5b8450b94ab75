//! `diff` takes the controller's decisions, so it refuses what `install` would.

use super::*;

const SETTINGS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data: {version: "{{ .Chart.Version }}", colour: '{{ .Values.colour }}'}
"#;

/// No kubelet runs this, so it never becomes healthy.
const NEVER_READY: &str = r#"---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}]}
"#;

#[test]
fn diff_refuses_a_version_that_was_rolled_back() {
    let t = Test::start("retried");
    let good = chart(&t, "shop", "1.0.0", SETTINGS);
    let bad = chart(&t, "shop", "2.0.0", &format!("{SETTINGS}{NEVER_READY}"));
    kitbag(0, &format!("install retried {good} -n retried"));
    let upgrade = format!("retried {bad} --set colour=red --rollback-on-failure --timeout 3s");
    let why = "revision 2 failed and is rolled back to revision 1";
    assert_has(&kitbag(1, &format!("install {upgrade}")).err, &[why]);

    let said = kitbag(1, &format!("diff {upgrade}")).out;
    assert_has(&said, &[&format!("refused: {why}")]);
    assert!(!said.contains("create Deployment"), "{said}");
    assert_has(&kitbag(1, &format!("install {upgrade}")).err, &[why]);

    // Any change of the spec is a new attempt.
    let said = kitbag(1, &format!("diff {}", upgrade.replace("3s", "4s"))).out;
    assert_has(&said, &["create Deployment retried/web"]);
    assert!(!said.contains("refused"), "{said}");
}

#[test]
fn diff_refuses_a_cycle_and_warns_of_a_dependency_that_is_not_ready() {
    let t = Test::start("circular");
    let (old, new) = (
        chart(&t, "shop", "1.0.0", SETTINGS),
        chart(&t, "shop", "2.0.0", SETTINGS),
    );
    kitbag(0, &format!("install circular {old} -n circular"));
    let dependent = format!("install circular-b {old} -n circular --depends-on circular");
    kitbag(0, &dependent);

    let waits = kitbag(1, &format!("diff circular {new} --depends-on absent"));
    assert_has(&waits.err, &["would wait", "\"absent\" is not found"]);
    assert_has(&waits.out, &["ConfigMap circular/circular"]);

    let cycle = format!("circular {new} --depends-on circular-b");
    let why = "dependsOn forms a cycle: circular -> circular-b -> circular";
    let said = kitbag(1, &format!("diff {cycle}")).out;
    assert_has(&said, &[&format!("refused: {why}")]);
    assert_has(&kitbag(1, &format!("install {cycle}")).err, &[why]);
}
