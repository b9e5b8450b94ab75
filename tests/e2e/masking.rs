//! What a server or a plugin says reaches the user, but without the values of Secrets.

use kitbag_test_support::cluster::cluster;
use kitbag_test_support::instance::Instance;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, until};
use serde_json::{Value, json};

/// Makes the server quote `data.key` of each new object of this kind, in a denial or a warning.
fn quote_data(t: &Test, probe: &Value, resource: &str, actions: &[&str]) {
    let policy = |kind: &str, spec| {
        object(
            "admissionregistration.k8s.io/v1",
            kind,
            &t.name,
            json!({"spec": spec}),
        )
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": t.name}});
    let quote = json!({"expression": "false", "messageExpression": "object.metadata.name + ' has ' + object.data.key"});
    let constraints = json!({"resourceRules": [rule], "namespaceSelector": here});
    t.create(&policy(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": constraints, "validations": [quote]}),
    ));
    let binding = |actions: &[&str]| {
        policy(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": t.name, "validationActions": actions}),
        )
    };
    t.create(&binding(&["Deny"]));
    let is_denied = || {
        t.try_create(&with(
            probe.clone(),
            json!({"metadata": {"name": t.unique()}}),
        ))
        .is_err()
    };
    until("the policy is in force", is_denied);
    t.edit(&binding(actions), "kubectl-edit", binding(actions));
    until("its actions are in force", || {
        is_denied() == actions.contains(&"Deny")
    });
}

#[track_caller]
fn assert_untold(app: &Instance, event: &str, values: &[&str]) {
    let said = [app.status().to_string(), app.event(event), cluster().log()].concat();
    assert_eq!(values.iter().find(|value| said.contains(**value)), None);
}

fn config_from(t: &Test, values: &str) -> Value {
    t.create(&secret("values", values));
    json!({"configFrom": [{"secretRef": {"name": "values", "key": "key"}}]})
}

#[test]
fn a_secret_is_masked_in_the_servers_refusal_of_it() {
    let t = Test::start("redact");
    quote_data(&t, &secret("", "x"), "secrets", &["Deny"]);
    let app = t.install(&t.bundle(&[&secret("login", "hunter-two")]), json!({}));
    assert_has(
        &app.unready("InstallFailed"),
        &["Secret redact/login", "login has ***"],
    );
    assert_untold(
        &app,
        "Warning InstallFailed",
        &["aHVudGVyLXR3bw==", "hunter-two"],
    );
}

#[test]
fn values_from_secrets_are_masked_in_the_refusal_of_any_kind_but_names_stay() {
    let t = Test::start("quoted");
    quote_data(&t, &config_map("", "x"), "configmaps", &["Deny"]);
    t.create(&secret("other", "looked-up-word"));
    let chart = t.chart_directory(
        r#"{{ $found := (lookup "v1" "Secret" .Release.Namespace "other").data.key | b64dec }}
{{ $made := print "made-" "up-word" }}
{apiVersion: v1, kind: Secret, metadata: {name: made}, stringData: {key: {{ $made }}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Values.user }}-db}, data: {key: "{{ .Values.password }} {{ $found }} {{ $made }} plain"}}"#,
    );
    let spec = config_from(&t, "{user: admin, password: configured-word}");
    let app = t.install(&t.bundle_of("helm", &chart, "1.0.0"), spec);
    assert_has(
        &app.unready("InstallFailed"),
        &["admin-db has *** *** *** plain"],
    );
    assert_untold(
        &app,
        "Warning InstallFailed",
        &["configured-word", "looked-up-word", "made-up-word"],
    );
}

#[test]
fn a_value_from_a_secret_is_masked_in_a_plugins_error() {
    let t = Test::start("failing-chart");
    let chart = t.chart_directory(
        r#"{{ fail (printf "%s is too weak for %s" .Values.password .Values.image) }}"#,
    );
    let spec = config_from(&t, "{password: weak-word, image: 'db:17'}");
    let app = t.install(&t.bundle_of("helm", &chart, "1.0.0"), spec);
    assert_has(&app.unready("RenderFailed"), &["*** is too weak for db:17"]);
    assert_untold(&app, "Warning RenderFailed", &["weak-word"]);
}

#[test]
fn the_servers_warnings_are_in_the_status_and_in_events() {
    let t = Test::start("cautioned");
    quote_data(&t, &config_map("", "x"), "configmaps", &["Warn"]);
    let chart = t.chart(&[&config_map("settings", "{{ .Values.password }}")]);
    let app = t.install(&chart, config_from(&t, "password: warned-of-word"));
    let expected = ["ConfigMap cautioned/settings", "settings has ***"];
    assert_has(&app.ready()["warnings"].to_string(), &expected);
    assert_has(&app.event("Warning ServerWarning"), &expected);
    assert_untold(&app, "ServerWarning", &["warned-of-word"]);
}
