//! Bundles that are refused, and that no bundle causes a panic.

use kitbag_sdk::Provisioner;
use kitbag_sdk::testing::TestHost;
use kitbag_shipped::Registry;
use serde_json::Value;

use crate::fixture::{ANNOTATIONS_PATH, CRD_PATH, CSV_PATH, INSTALL, Operator, POD, value};

const CONVERSION: &str = "{type: ConversionWebhook, conversionCRDs: [pots.example.com]}";

/// Detection must end at the same failure, so that the bundle is never taken for a plain one.
#[track_caller]
fn assert_refused(operator: Operator, path: &str, cause: &str) {
    let failure = Registry::render(&operator.0).unwrap_err();
    assert_eq!(failure.path.as_deref(), Some(path), "{failure}");
    assert!(failure.message.contains(cause), "{failure}");
    assert_eq!(Registry::inspect(&operator.0), Err(failure));
}

#[test]
fn other_formats_are_left_to_their_provisioners() {
    let installs_olm = "kind: Namespace\n---\nkind: ClusterServiceVersion";
    let says_plain = "annotations: {operators.operatorframework.io.bundle.mediatype.v1: plain+v0}";
    for file in [
        ("manifests/olm.yaml", installs_olm),
        ("manifests/a.yaml", "["),
        (ANNOTATIONS_PATH, says_plain),
    ] {
        assert_eq!(
            Registry::inspect(&TestHost::new([file])).unwrap_err().path,
            None
        );
    }
}

#[test]
fn missing_or_broken_metadata_is_refused() {
    let new = Operator::new;
    assert_refused(
        new().without(ANNOTATIONS_PATH),
        ANNOTATIONS_PATH,
        "needs this file",
    );
    assert_refused(
        new().file(ANNOTATIONS_PATH, ""),
        ANNOTATIONS_PATH,
        "name the package",
    );
    assert_refused(
        new().file(ANNOTATIONS_PATH, "a: ["),
        ANNOTATIONS_PATH,
        "never closed",
    );
    let path = "metadata/properties.yaml";
    assert_refused(new().file(path, "properties: {}"), path, "must be a list");
    let annotated = new()
        .file(path, "properties: []")
        .set("/metadata/annotations/olm.properties", "a");
    assert_refused(annotated, CSV_PATH, "JSON list");
}

#[test]
fn manifests_that_olm_would_not_take_are_refused() {
    assert_refused(
        Operator::new().without(CSV_PATH),
        "manifests/",
        "no ClusterServiceVersion",
    );
    let copy = |path| String::from_utf8(Operator::new().0.files[path].clone()).unwrap();
    for (path, text, cause) in [
        ("manifests/more/a.yaml", "", "directory"),
        ("manifests/z.yaml", "a: b: c", "mapping values"),
        ("manifests/z.yaml", "- op: add", "not a Kubernetes object"),
        (
            "manifests/z.yaml",
            "{apiVersion: v1, kind: Pod, metadata: {name: a}}",
            "may not hold a Pod",
        ),
        (
            "manifests/z.yaml",
            &copy(CSV_PATH),
            "manifests/csv.yaml is another",
        ),
        (
            "manifests/z.yaml",
            &copy(CRD_PATH),
            "also in manifests/crd.yaml",
        ),
        (
            CRD_PATH,
            &copy(CRD_PATH).replace("k8s.io/v1", "k8s.io/v1beta1"),
            "since 1.22",
        ),
    ] {
        assert_refused(Operator::new().file(path, text), path, cause);
    }
}

#[test]
fn faulty_csv_is_refused() {
    let deployments = &*format!("{INSTALL}/deployments");
    let api = "{group: a.io, version: v1, deploymentName: pots";
    for (pointer, text, cause) in [
        ("/spec/version", "master", "version number"),
        ("/spec/version", "1.2-rc", "version number"),
        ("/spec/version", "1.2", "`spec.version` must be a string"),
        (
            "/spec/customresourcedefinitions/owned",
            "[{name: lids.example.com}]",
            "not in the bundle",
        ),
        (deployments, "[{name: a}, {name: a}]", "two deployments"),
        (deployments, "[{name: Pots}]", "DNS subdomain"),
        (
            &format!("{POD}/containers/0/args"),
            "[1]",
            "containers[0].args[0]` must be a string",
        ),
        (
            "/spec/apiservicedefinitions",
            "owned: [{group: a.io, version: v1}]",
            "unknown deployment",
        ),
        (
            "/spec/apiservicedefinitions",
            "owned: [{deploymentName: pots}]",
            "`group` and `version`",
        ),
        (
            "/spec/apiservicedefinitions",
            &format!("owned: [{api}}}, {api}, containerPort: 1}}]"),
            "share one",
        ),
    ] {
        assert_refused(Operator::new().set(pointer, text), CSV_PATH, cause);
    }
}

#[test]
fn faulty_webhooks_are_refused() {
    let second = "{type: ConversionWebhook, generateName: b, conversionCRDs: [pots.example.com]}";
    let admission = |resource| {
        format!("rules: [{{apiGroups: [admissionregistration.k8s.io], resources: [{resource}]}}]")
    };
    for (webhooks, cause) in [
        (&["{}", "{}"][..], "two webhooks"),
        (&["generateName: a_b"], "DNS subdomain"),
        (&["type: Other"], "one of the types"),
        (&["deploymentName: other"], "unknown deployment"),
        (&["rules: [{apiGroups: ['*']}]"], "may not intercept"),
        (
            &["rules: [{apiGroups: [olm.operatorframework.io]}]"],
            "may not intercept",
        ),
        (&[&admission("'*'")], "may not intercept"),
        (
            &[&admission("MutatingWebhookConfigurations")],
            "may not intercept",
        ),
        (
            &["{type: ConversionWebhook, conversionCRDs: [other]}"],
            "not owned",
        ),
        (&[CONVERSION, second], "more than one"),
    ] {
        assert_refused(
            Operator::new().all_namespaces_only().webhooks(webhooks),
            CSV_PATH,
            cause,
        );
    }
    Operator::new()
        .webhooks(&[&admission("validatingadmissionpolicies")])
        .render();

    let converting = || Operator::new().webhooks(&[CONVERSION]);
    assert_refused(converting(), CSV_PATH, "OwnNamespace is supported");
    let preserving =
        converting()
            .all_namespaces_only()
            .set_in(CRD_PATH, "/spec/preserveUnknownFields", "true");
    assert_refused(preserving, CRD_PATH, "preserveUnknownFields");
    let alike = Operator::new()
        .set(
            &format!("{INSTALL}/deployments"),
            "[{name: a.b}, {name: a-b}]",
        )
        .webhooks(&[
            "deploymentName: a.b",
            "{deploymentName: a-b, generateName: b}",
        ]);
    assert_refused(alike, CSV_PATH, "share a certificate");
}

/// Puts a value of any type at a random place.
fn damage(object: &mut Value, random: &mut fastrand::Rng) {
    let children: Vec<&mut Value> = match object {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match random.choice(children).filter(|_| random.usize(..8) > 0) {
        Some(child) => damage(child, random),
        None => {
            *object = value(
                random
                    .choice(["~", "~", "{}", "[]", "[~]", "é", "''", "-1", "true"])
                    .unwrap(),
            )
        }
    }
}

#[test]
fn no_damage_causes_a_panic() {
    let service = "{apiVersion: v1, kind: Service, metadata: {name: pots-service, labels: {}}, spec: {ports: [{port: 443}]}}";
    let config = "deploymentConfig: {annotations: {a: b}, affinity: {}, env: [{name: A}], volumeMounts: [{}]}";
    let mut operator = Operator::new()
        .all_namespaces_only()
        .webhooks(&["{}", CONVERSION])
        .set(
            "/spec/apiservicedefinitions",
            "owned: [{group: a.io, version: v1, deploymentName: pots}]",
        )
        .file("manifests/service.yaml", service)
        .file(
            "metadata/properties.yaml",
            "properties: [{type: a, value: b}]",
        )
        .config(config)
        .connected();
    operator.0.api_versions.push("cert-manager.io/v1".into());
    let sound = operator.0.files.clone();
    let mut random = fastrand::Rng::with_seed(4);
    let mut rendered = 0;
    for _ in 0..2000 {
        let path = if random.bool() {
            CSV_PATH
        } else {
            random.choice(sound.keys()).unwrap()
        };
        let mut object = value(str::from_utf8(&sound[path]).unwrap());
        damage(&mut object, &mut random);
        operator.0.files = sound.clone();
        operator = operator.file(path, &object.to_string());
        match Registry::render(&operator.0) {
            Ok(_) => rendered += 1,
            Err(failure) => assert!(failure.path.is_some(), "{failure}"),
        }
    }
    assert!(rendered > 100, "{rendered}");
}
