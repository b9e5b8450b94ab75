use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::entries::HOOK_MANAGER;
use super::field_set::drop_fields;
use super::take_over::RESTARTED_AT;
use super::*;
use crate::Address;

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
    let ours = |reason| {
        let entries = take_over(&live, &address(), &Value::Null, reason).unwrap();
        entries.last().unwrap().fields_v1.clone().unwrap().0["f:data"].clone()
    };
    assert_eq!(ours(WriteReason::Repair), json!({"f:a": {}, "f:b": {}}));
    assert_eq!(
        ours(WriteReason::Adoption),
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
    assert!(!has_edits(&live, &address(), &Value::Null));
    assert_eq!(
        take_over(&live, &address(), &Value::Null, WriteReason::Repair),
        None
    );
}

#[test]
fn only_fields_that_another_controller_should_have_are_omitted() {
    use WriteReason::{Adoption, Change, Repair};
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
    for (manager, operation, field, reason, omitted) in cases {
        let item = json!({"name": "a", "replicas": 1, "caBundle": "x", "empty": "", "image": "i"});
        let mut desired = json!({"items": [item]});
        let theirs = json!({"f:items": {"k:{\"name\":\"a\"}": {format!("f:{field}"): {}}}});
        omit_foreign_fields(
            &mut desired,
            &meta(&[(manager, operation, theirs)]),
            &address(),
            reason,
        );
        assert_eq!(
            desired["items"][0].get(field).is_none(),
            omitted,
            "{manager} {field}"
        );
    }
}

#[test]
fn of_a_persons_keys_in_a_secret_only_those_of_the_bundle_are_taken() {
    let data = |key: &str| json!({"f:data": {".": {}, format!("f:{key}"): {}}});
    let (secret, body) = (
        Address::core("Secret", "shop", "a"),
        json!({"data": {"ours": "eA=="}}),
    );
    let edited = |key, address: &Address| {
        has_edits(
            &meta(&[("kubectl-patch", "Update", data(key))]),
            address,
            &body,
        )
    };
    assert!(edited("ours", &secret) && edited("added", &address()));
    assert!(!edited("added", &secret));
}

#[test]
fn a_pre_hook_is_credited_only_with_what_the_manifest_leaves_unset() {
    let written = json!({"f:data": {"f:added": {}, "f:empty": {}, "f:set": {}}});
    let live = meta(&[("kubectl-patch", "Update", written.clone())]);
    let credited = |writes| {
        let mut entries = credit_to_hooks(&live, &address(), writes).unwrap();
        entries.pop().unwrap().fields_v1.unwrap().0
    };
    let manifest = json!({"data": {"empty": "", "set": "1"}});
    assert_eq!(
        credited(HookWrites::Beside(&manifest)),
        json!({"f:data": {"f:added": {}, "f:empty": {}}})
    );
    assert_eq!(credited(HookWrites::ByKubectl), written);
    let again = meta(&[(HOOK_MANAGER, "Apply", written)]);
    assert_eq!(
        credit_to_hooks(&again, &address(), HookWrites::ByAnyone),
        None
    );
}

#[test]
fn only_fields_that_nobody_keeps_are_dropped() {
    let mut object = json!({"a": 1, "b": 2, "list": [{"name": "x", "old": 1}, {"name": "y"}], "set": ["p", "q"]});
    let taken = json!({
        "f:a": {}, "f:set": {"v:\"p\"": {}},
        "f:list": {".": {}, "k:{\"name\":\"x\"}": {"f:name": {}, "f:old": {}}, "k:{\"name\":\"y\"}": {}},
    });
    let kept = json!({"f:set": {"v:\"q\"": {}}, "f:list": {"k:{\"name\":\"x\"}": {"f:name": {}}}});
    drop_fields(
        &mut object,
        taken.as_object().unwrap(),
        &[kept.as_object().unwrap()],
    );
    assert_eq!(
        object,
        json!({"b": 2, "list": [{"name": "x"}], "set": ["q"]})
    );
}
