//! Tests the Operator kind.

use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use serde_json::{Value, json};

fn operator(name: &str) -> Value {
    object("core.rukpak.io/v1alpha1", "Operator", name, json!({}))
}

fn label(operator: &str, value: Value) -> Value {
    json!({"metadata": {"labels": {format!("operators.coreos.com/{operator}"): value}}})
}

/// Waits for exactly these components, each as `Kind name`.
#[track_caller]
pub fn lists(t: &Test, name: &str, expected: &[&str]) -> Value {
    let line = |item: &Value| {
        format!(
            "{} {}",
            item["kind"].as_str().unwrap(),
            item["name"].as_str().unwrap()
        )
    };
    let refs = |live: &Value| {
        live["status"]["components"]["refs"]
            .as_array()
            .map(|refs| refs.iter().map(line).collect::<Vec<_>>())
    };
    t.wait(&operator(name), |live| {
        refs(live).is_some_and(|refs| refs == expected)
    })["status"]["components"]
        .take()
}

#[test]
fn an_operator_lists_every_kind_of_component_in_order() {
    let t = Test::alone("parts");
    let roles = ["Role", "ClusterRole"].map(|kind| role(kind, "parts", &["pods"], &["get"]));
    let api = json!({"spec": {"group": "api.parts.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}});
    let components = [
        binding(&roles[0], "parts", "a"),
        binding(&roles[1], "parts", "a"),
        deployment("a", 1),
        service_account("a"),
        service("a"),
        config_map("b", ""),
        config_map("a", ""),
        secret("a", ""),
        namespace("parts-own"),
        crd("parts"),
        object(
            "apiregistration.k8s.io/v1",
            "APIService",
            "v1.api.parts.test",
            api,
        ),
        ours("BundleInstance", "parts", json!({"bundleName": "none"})),
    ];
    for component in roles.iter().chain(&components) {
        t.create(&with(component.clone(), label("parts", json!(""))));
    }
    let found = lists(
        &t,
        "parts",
        &[
            "APIService v1.api.parts.test",
            "BundleInstance parts",
            "ClusterRole parts",
            "ClusterRoleBinding parts",
            "ConfigMap a",
            "ConfigMap b",
            "CustomResourceDefinition widgets.parts.test",
            "Deployment a",
            "Namespace parts-own",
            "Role parts",
            "RoleBinding parts",
            "Secret a",
            "Service a",
            "ServiceAccount a",
        ],
    );
    assert_eq!(
        found["labelSelector"],
        json!({"matchExpressions": [{"key": "operators.coreos.com/parts", "operator": "Exists"}]})
    );
    assert_eq!(
        found["refs"][7],
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "parts", "name": "a"})
    );
    t.delete(&components[10]);
}

#[test]
fn an_operator_follows_its_components_and_is_never_deleted() {
    let t = Test::start("view");
    let (first, second) = (config_map("a", ""), config_map("b", ""));
    t.create(&operator("view-empty"));
    assert_eq!(
        lists(&t, "view-empty", &[])["labelSelector"]["matchExpressions"][0]["key"],
        "operators.coreos.com/view-empty"
    );

    t.create(&with(first.clone(), label("view", json!("any"))));
    t.create(&second);
    t.edit(&second, "kubectl", label("view", json!("")));
    lists(&t, "view", &["ConfigMap a", "ConfigMap b"]);
    t.delete(&operator("view"));
    t.edit(&first, "kubectl", label("view", Value::Null));
    lists(&t, "view", &["ConfigMap b"]);
    t.delete(&second);
    lists(&t, "view", &[]);

    t.delete(&operator("view"));
    t.edit(&first, "kubectl", label("view-empty", json!("")));
    lists(&t, "view-empty", &["ConfigMap a"]);
    assert!(!t.has(&operator("view")));
}
