use super::*;

fn meta(entries: &[(&str, &str, Value)]) -> ObjectMeta {
    let entry = |(manager, operation, fields): &(&str, &str, Value)| {
        let (operation, subresource) = operation.split_once('/').unwrap_or((operation, ""));
        json!({"manager": manager, "operation": operation, "subresource": subresource, "fieldsV1": fields})
    };
    let entries: Vec<_> = entries.iter().map(entry).collect();
    serde_json::from_value(json!({"managedFields": entries})).unwrap()
}

fn address() -> Address {
    Address::core("ConfigMap", "shop", "web")
}

#[test]
fn the_fingerprint_ignores_status_and_order() {
    let ours = (MANAGER, "Apply", json!({"f:data": {"f:a": {}}}));
    let theirs = ("other", "Update", json!({"f:data": {"f:b": {}}}));
    let status = ("kubelet", "Update/status", json!({"f:status": {}}));
    let both = fingerprint(&meta(&[ours.clone(), theirs.clone()]));
    assert_eq!(both, fingerprint(&meta(&[status, theirs, ours.clone()])));
    assert_ne!(both, fingerprint(&meta(&[ours])));
}

#[test]
fn helm_is_taken_over_at_adoption_only_and_controllers_never() {
    let live = meta(&[
        (MANAGER, "Update", json!({"f:data": {"f:a": {}}})),
        ("kubectl-edit", "Update", json!({"f:data": {"f:b": {}}})),
        ("helm", "Update", json!({"f:data": {"f:c": {}}})),
        ("operator", "Update", json!({"f:data": {"f:d": {}}})),
    ]);
    let ours = |occasion| {
        let entries = take_over(&live, &address(), occasion).unwrap();
        entries.last().unwrap().fields_v1.clone().unwrap().0["f:data"].clone()
    };
    assert_eq!(ours(Occasion::Repair), json!({"f:a": {}, "f:b": {}}));
    assert_eq!(
        ours(Occasion::Adoption),
        json!({"f:a": {}, "f:b": {}, "f:c": {}})
    );
}

#[test]
fn a_restart_or_a_finalizer_is_no_edit() {
    let stamp = json!({"f:annotations": {".": {}, RESTARTED_AT: {}}});
    let live = meta(&[
        (MANAGER, "Apply", json!({"f:data": {}})),
        (
            "kubectl-rollout",
            "Update",
            json!({"f:spec": {"f:template": {"f:metadata": stamp}}}),
        ),
        (
            "kubectl-patch",
            "Update",
            json!({"f:metadata": {"f:finalizers": {".": {}, "v:\"a\"": {}}}}),
        ),
    ]);
    assert!(!has_edits(&live, &address()));
    assert_eq!(take_over(&live, &address(), Occasion::Repair), None);
}

#[test]
fn only_fields_that_another_controller_should_have_are_ceded() {
    use Occasion::{Adoption, Change, Repair};
    let cases = [
        ("hpa", "Update/scale", "replicas", Adoption, true),
        ("script", "Update", "replicas", Adoption, false),
        ("keda", "Update", "replicas", Change, true),
        ("kubectl", "Update/scale", "replicas", Repair, false),
        ("injector", "Update", "caBundle", Change, true),
        ("operator", "Update", "empty", Change, true),
        ("operator", "Apply", "image", Repair, true),
        ("operator", "Apply", "image", Change, false),
        ("script", "Update", "image", Repair, false),
        ("operator", "Apply", "name", Repair, false),
    ];
    for (manager, operation, field, occasion, ceded) in cases {
        let item = json!({"name": "a", "replicas": 1, "caBundle": "x", "empty": "", "image": "i"});
        let mut desired = json!({"items": [item]});
        let theirs = json!({"f:items": {"k:{\"name\":\"a\"}": {format!("f:{field}"): {}}}});
        cede(
            &mut desired,
            &meta(&[(manager, operation, theirs)]),
            &address(),
            occasion,
        );
        assert_eq!(
            desired["items"][0].get(field).is_none(),
            ceded,
            "{manager} {field}"
        );
    }
}

#[test]
fn covering_allows_defaults_but_no_loss() {
    let desired = json!({"a": [{"b": 1}], "off": false, "limits": {"cpu": 0.5}});
    assert!(covers(
        &json!({"a": [{"b": 1, "c": 2}], "limits": {"cpu": "500m"}}),
        &desired
    ));
    assert!(!covers(
        &json!({"a": [{"b": 2}], "limits": {"cpu": "500m"}}),
        &desired
    ));
    assert!(!covers(&json!({"a": [{"b": 1}]}), &desired));
}
