//! Tests operator bundles in the cluster.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kitbag_harness::tools;
use kitbag_test_support::cluster::cluster;
use kitbag_test_support::objects::*;
use kitbag_test_support::test::Test;
use kitbag_test_support::{assert_has, kubelet, until};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::operator::lists;

/// Returns the CSV of an operator whose account, `manager`, may get these resources.
fn csv(t: &Test, version: &str, resources: &[&str]) -> Value {
    let mut manager = deployment("manager", 1);
    manager["spec"]["template"]["spec"]["serviceAccountName"] = "manager".into();
    let rules = json!([{"apiGroups": [""], "resources": resources, "verbs": ["get"]}]);
    let spec = json!({
        "version": version,
        "installModes": [{"type": "AllNamespaces", "supported": true}, {"type": "OwnNamespace", "supported": true}],
        "install": {"strategy": "deployment", "spec": {
            "permissions": [{"serviceAccountName": "manager", "rules": rules}],
            "deployments": [{"name": "manager", "spec": manager["spec"]}],
        }},
    });
    object(
        "operators.coreos.com/v1alpha1",
        "ClusterServiceVersion",
        &format!("{}.v{version}", t.name),
        json!({"spec": spec}),
    )
}

fn with_webhook(t: &Test, csv: Value) -> Value {
    let rule = json!({"apiGroups": [format!("{}.test", t.name)], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["widgets"]});
    let webhook = json!({
        "type": "ValidatingAdmissionWebhook", "generateName": format!("guard.{}.test", t.name), "deploymentName": "manager",
        "containerPort": 443, "targetPort": 9443, "webhookPath": "/validate", "sideEffects": "None",
        "admissionReviewVersions": ["v1"], "rules": [rule],
    });
    with(csv, json!({"spec": {"webhookdefinitions": [webhook]}}))
}

fn bundle(t: &Test, manifests: &[&Value]) -> String {
    let annotations =
        json!({"annotations": {"operators.operatorframework.io.bundle.package.v1": t.name}})
            .to_string();
    let files: Vec<_> = manifests
        .iter()
        .enumerate()
        .map(|(index, object)| (format!("manifests/{index}.yaml"), object.to_string()))
        .collect();
    let files = files
        .iter()
        .map(|(path, text)| (path.as_str(), text.as_str()));
    let files: Vec<_> = files
        .chain([("metadata/annotations.yaml", annotations.as_str())])
        .collect();
    t.bundle_of("core-rukpak-io-registry", &t.directory(&files), "latest")
}

fn may_get(namespace: &str, resource: &str) -> bool {
    let user = format!("--as=system:serviceaccount:{namespace}:manager");
    cluster()
        .plane
        .kubectl(&[
            "auth",
            "can-i",
            "get",
            resource,
            &user,
            "--namespace",
            namespace,
        ])
        .is_ok()
}

/// Returns all roles and bindings of an instance, as `kind/name`.
fn rbac(instance: &str) -> Vec<String> {
    let selector = format!("--selector=core.rukpak.io/owner-name={instance}");
    let found = cluster().plane.kubectl(&[
        "get",
        "roles,rolebindings,clusterroles,clusterrolebindings",
        "-A",
        "-oname",
        &selector,
    ]);
    found.unwrap().lines().map(Into::into).collect()
}

#[test]
fn an_upgrade_keeps_the_names_of_roles_and_revokes_what_it_drops() {
    let t = Test::start("revoke");
    let app = t.install(
        &bundle(&t, &[&csv(&t, "1.0.0", &["pods", "secrets"])]),
        json!({}),
    );
    assert_eq!(app.wait_ready_with_kubelet()["observedVersion"], "1.0.0");
    until("it may get secrets", || may_get("revoke", "secrets"));
    let names = rbac(&app.name);
    let name = names[0].split_once('/').unwrap().1;
    let components = [
        &format!("ClusterRole {name}"),
        &format!("ClusterRoleBinding {name}"),
        "Deployment manager",
        "ServiceAccount manager",
    ];
    lists(&t, "revoke.revoke", &components);

    let next = bundle(&t, &[&csv(&t, "1.1.0", &["pods"])]);
    app.upgrade(&next);
    until("the permission is revoked", || {
        !may_get("revoke", "secrets")
    });
    assert!(may_get("revoke", "pods"));
    app.wait_ready_with_kubelet();
    assert_eq!(rbac(&app.name), names);

    let second = t.install(&next, json!({"installNamespace": "revoke-second"}));
    second.wait_ready_with_kubelet();
    assert!(rbac(&second.name).iter().all(|name| !names.contains(name)));
}

#[test]
fn deleting_in_mid_install_leaves_no_rbac() {
    let t = Test::start("abandon");
    let bundle = bundle(&t, &[&csv(&t, "1.0.0", &["pods"])]);
    for config in [json!({}), json!({"watchNamespace": "abandon"})] {
        let app = t.install(&bundle, json!({"config": config}));
        app.says("Deployment abandon/manager");
        assert_eq!(rbac(&app.name).len(), 2);
        app.uninstall();
        assert_eq!(rbac(&app.name), [""; 0]);
    }
}

#[test]
fn an_unsupported_mode_and_an_unknown_key_are_refused() {
    let t = Test::start("modes");
    let app = t.install(
        &bundle(&t, &[&csv(&t, "1.0.0", &["pods"])]),
        json!({"config": {"watchNamespace": "other"}}),
    );
    assert_has(
        &app.unready("RenderFailed"),
        &["AllNamespaces", "OwnNamespace"],
    );
    app.set(json!({"config": {"watchNamespace": null, "deploymentConfig": {"enviroment": []}}}));
    assert_has(&app.unready("RenderFailed"), &["enviroment"]);
}

#[test]
fn config_reaches_the_deployment_and_shipped_objects_merge_with_generated_ones() {
    let t = Test::start("tuned");
    let account = annotated(service_account("manager"), "shipped", "yes");
    let front = annotated(service("manager-service"), "shipped", "yes");
    let pod = json!({
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"key": "a", "operator": "Exists"}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}},
    });
    let container = json!({"env": [{"name": "A", "value": "1"}], "envFrom": [{"secretRef": {"name": "a"}}], "resources": {"limits": {"cpu": "2"}}});
    let rest = json!({"volumes": [{"name": "extra", "emptyDir": {}}], "volumeMounts": [{"name": "extra", "mountPath": "/extra"}], "annotations": {"team": "a"}});
    let changes = with(with(pod.clone(), container.clone()), rest);
    let config = json!({"certificates": "self-signed", "imagePullPolicy": "Never", "deploymentConfig": changes});
    t.install(
        &bundle(
            &t,
            &[
                &with_webhook(&t, csv(&t, "1.0.0", &["pods"])),
                &account,
                &front,
            ],
        ),
        json!({"config": config}),
    )
    .wait_ready_with_kubelet();

    let live = t.get(&deployment("manager", 1));
    let spec = &live["spec"]["template"]["spec"];
    assert_eq!(with(spec.clone(), pod), *spec);
    assert_eq!(
        with(
            spec["containers"][0].clone(),
            with(container, json!({"imagePullPolicy": "Never"}))
        ),
        spec["containers"][0]
    );
    assert_has(
        &spec.to_string(),
        &[r#""mountPath":"/extra""#, r#""emptyDir":{}"#],
    );
    assert_eq!(live["metadata"]["annotations"]["team"], "a");
    assert_eq!(t.get(&account)["metadata"]["annotations"]["shipped"], "yes");
    let front = t.get(&front);
    assert_eq!(
        json!([
            front["metadata"]["annotations"]["shipped"],
            front["spec"]["selector"]
        ]),
        json!(["yes", {"app": "manager"}])
    );
    assert_eq!(front["spec"]["ports"].as_array().unwrap().len(), 2);
}

#[test]
fn with_no_cert_manager_a_self_signed_certificate_serves_and_survives_upgrades() {
    let t = Test::alone("signed");
    let served = json!({"group": "api.signed.test", "version": "v1", "kind": "Gauge", "name": "gauges", "deploymentName": "manager", "containerPort": 8443});
    let version = |version| {
        let csv = with(
            with_webhook(&t, csv(&t, version, &["pods"])),
            json!({"spec": {"apiservicedefinitions": {"owned": [served]}}}),
        );
        bundle(&t, &[&csv])
    };
    let app = t.install(&version("1.0.0"), json!({}));
    assert_has(
        &app.unready("RenderFailed"),
        &["cert-manager", "self-signed"],
    );
    app.set(json!({"config": {"certificates": "self-signed"}}));
    app.wait_ready_with_kubelet();

    let webhook = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "guard.signed.test",
        json!({}),
    );
    let api = object(
        "apiregistration.k8s.io/v1",
        "APIService",
        "v1.api.signed.test",
        json!({}),
    );
    let data = t.get(&secret("manager-service-cert", ""))["data"].take();
    assert!(data["tls.key"].is_string() && data["ca.crt"].is_string());
    assert_eq!(
        t.get(&webhook)["webhooks"][0]["clientConfig"]["caBundle"],
        data["ca.crt"]
    );
    let spec = &t.get(&api)["spec"];
    assert_eq!(
        json!([spec["caBundle"], spec["service"]["name"]]),
        json!([data["ca.crt"], "manager-service"])
    );

    app.upgrade(&version("1.1.0"));
    app.wait_ready_with_kubelet();
    assert_eq!(t.get(&secret("manager-service-cert", ""))["data"], data);
    app.uninstall();
    assert!(!t.has(&api) && rbac(&app.name).is_empty());
}

/// Tells whether a TLS client with this `caBundle` accepts the certificate for the operator's
/// Service.
fn accepts(t: &Test, ca_bundle: &Value, certificate: &Value) -> bool {
    let decode = |text: &Value| STANDARD.decode(text.as_str().unwrap()).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        CertificateDer::pem_slice_iter(&decode(ca_bundle)).map(Result::unwrap),
    );
    let client =
        WebPkiServerVerifier::builder_with_provider(roots.into(), default_provider().into());
    let leaf = CertificateDer::from_pem_slice(&decode(certificate)).unwrap();
    let name = format!("manager-service.{}.svc", t.name)
        .try_into()
        .unwrap();
    (client.build().unwrap())
        .verify_server_cert(&leaf, &[], &name, &[], UnixTime::now())
        .is_ok()
}

#[test]
fn a_self_signed_certificate_is_renewed_with_no_change_to_the_spec() {
    let t = Test::start("renewed");
    // The certificate has 29 days left, so the install starts its renewal and cannot finish it.
    let names =
        ["", ".svc", ".svc.cluster.local"].map(|end| format!("DNS:manager-service.renewed{end}"));
    let issue = r#"
        openssl req -x509 -days 29 -subj /CN=old -keyout ca.key -out ca.crt $KEY
        openssl req -subj /CN=server -keyout tls.key $KEY |
            openssl x509 -req -days 29 -CA ca.crt -CAkey ca.key -set_serial 2 -extfile names -out tls.crt"#;
    let directory = t.directory(&[("names", &format!("subjectAltName={}", names.join(",")))]);
    let mut shell = Command::new("sh");
    shell.env("KEY", "-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256");
    tools::output(shell.args(["-ec", issue]).current_dir(&directory)).unwrap();
    let entry = |key| (key, STANDARD.encode(fs::read(directory.join(key)).unwrap()));
    let old = Value::from_iter(["tls.crt", "tls.key", "ca.crt"].map(entry));
    let stored = json!({"type": "kubernetes.io/tls", "data": old});
    let stored = object("v1", "Secret", "manager-service-cert", stored);
    t.create(&stored);

    let app = t.install(
        &bundle(&t, &[&with_webhook(&t, csv(&t, "1.0.0", &["pods"]))]),
        json!({"config": {"certificates": "self-signed"}, "adoptionPolicy": "AdoptIfNoInventory"}),
    );
    let webhook = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "guard.renewed.test",
        json!({}),
    );
    t.appears(&webhook);
    until("another certificate is served", || {
        kubelet::make_healthy(&app.name);
        let bundle = t.get(&webhook)["webhooks"][0]["clientConfig"]["caBundle"].take();
        let served = t.get(&stored)["data"]["tls.crt"].take();
        assert!(accepts(&t, &bundle, &old["tls.crt"]) && accepts(&t, &bundle, &served));
        served != old["tls.crt"]
    });
    app.event("UpgradeStarted");
    app.wait_ready_with_kubelet();
    assert_eq!(app.get()["metadata"]["generation"], 1);

    let new = t.get(&stored)["data"].take();
    assert!(new["next.key"].is_null() && !accepts(&t, &old["ca.crt"], &new["tls.crt"]));
    let pods = &t.get(&deployment("manager", 1))["spec"]["template"]["metadata"];
    assert_eq!(
        pods["annotations"]["core.rukpak.io/certificate-sha256"],
        hex::encode(Sha256::digest(new["tls.crt"].as_str().unwrap()))
    );

    app.set(json!({"pinnedRevision": 1}));
    app.says("revision 1 has expired");
    assert_eq!(t.get(&stored)["data"], new);
}
