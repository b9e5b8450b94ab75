//! Webhooks, APIServices and their certificates.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use p256::ecdsa::signature::Verifier;
use p256::ecdsa::{DerSignature, SigningKey, VerifyingKey};
use p256::pkcs8::DecodePrivateKey;
use serde_json::{Value, json};
use x509_cert::Certificate;
use x509_cert::der::{DecodePem, Encode};

use crate::fixture::{INSTALL, Operator, POD, value};

const INJECT: &str = "cert-manager.io/inject-ca-from";
pub const CONVERSION: &str =
    "{type: ConversionWebhook, conversionCRDs: [pots.example.com], webhookPath: null}";
pub const APIS: &str = "owned:
  - {group: kiln.example.com, version: v1, kind: A, deploymentName: pots, containerPort: 6443}
  - {group: kiln.example.com, version: v1, kind: B, deploymentName: pots, containerPort: 6443}";

fn self_signed() -> Operator {
    Operator::with_webhook()
        .config("certificates: self-signed")
        .connected()
}

#[test]
fn admission_webhook_is_served_with_a_certificate_from_cert_manager() {
    let objects = Operator::with_webhook()
        .config("watchNamespace: shop")
        .render();
    let configuration = objects.one("ValidatingWebhookConfiguration");
    assert_eq!(
        configuration["metadata"]["annotations"][INJECT],
        "ops/pots-service-cert"
    );
    let expected = "
      - name: check.example.com
        sideEffects: None
        admissionReviewVersions: [v1]
        rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [pots], operations: [CREATE]}]
        clientConfig: {service: {name: pots-service, namespace: ops, path: /check, port: 443}}
        namespaceSelector:
          matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [shop]}]";
    assert_eq!(configuration["webhooks"], value(expected));
    let service = "{selector: {app: pots}, ports: [{name: '443', port: 443, targetPort: 9443}]}";
    assert_eq!(objects.one("Service")["spec"], value(service));
    let request = &objects.one("Certificate")["spec"];
    assert_eq!(
        request["issuerRef"]["name"],
        objects.one("Issuer")["metadata"]["name"]
    );
    assert_eq!(request["dnsNames"][1], "pots-service.ops.svc");
    assert_eq!(
        request["secretName"],
        objects.pod()["volumes"][0]["secret"]["secretName"]
    );
}

#[test]
fn only_a_mutating_webhook_is_reinvoked() {
    let mutating = "{type: MutatingAdmissionWebhook, reinvocationPolicy: IfNeeded}";
    let objects = Operator::new()
        .webhooks(&[mutating, "reinvocationPolicy: IfNeeded"])
        .render();
    let policy = |kind| &objects.one(kind)["webhooks"][0]["reinvocationPolicy"];
    assert_eq!(policy("MutatingWebhookConfiguration"), "IfNeeded");
    assert!(policy("ValidatingWebhookConfiguration").is_null());
    assert_eq!(
        objects.one("Service")["spec"]["ports"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn conversion_webhook_is_set_on_its_crd() {
    let objects = Operator::new()
        .all_namespaces_only()
        .webhooks(&[CONVERSION])
        .render();
    let crd = objects.one("CustomResourceDefinition");
    let expected = "
        strategy: Webhook
        webhook:
          conversionReviewVersions: [v1]
          clientConfig: {service: {name: pots-service, namespace: ops, path: /, port: 443}}";
    assert_eq!(crd["spec"]["conversion"], value(expected));
    assert_eq!(
        crd["metadata"]["annotations"][INJECT],
        "ops/pots-service-cert"
    );
}

#[test]
fn certificate_takes_the_place_of_the_csvs_own() {
    let pod = "
        volumes: [{name: cert}, {name: data}]
        initContainers: [{volumeMounts: [{name: cert, mountPath: /check}]}]
        containers:
          - volumeMounts: [{name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs}]
          - volumeMounts: [{name: cert, mountPath: /elsewhere}, {name: data, mountPath: /data}]";
    let objects = Operator::with_webhook().set(POD, pod).render();
    let names = |pointer| {
        let list = objects.pod().pointer(pointer).unwrap().as_array().unwrap();
        list.iter()
            .map(|item| item["name"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(names("/volumes"), "data webhook-cert apiservice-cert");
    assert_eq!(
        names("/containers/0/volumeMounts"),
        "webhook-cert apiservice-cert"
    );
    assert_eq!(
        names("/containers/1/volumeMounts"),
        "data webhook-cert apiservice-cert"
    );
    assert_eq!(names("/initContainers/0/volumeMounts"), "webhook-cert");
}

#[test]
fn long_names_are_cut_as_olm_cuts_them() {
    let name = format!("a.{}", "b".repeat(70));
    let mut operator = Operator::new()
        .set(&format!("{INSTALL}/deployments/0/name"), &name)
        .webhooks(&[&format!("deploymentName: {name}")]);
    let objects = operator.render();
    let name = |kind| objects.one(kind)["metadata"]["name"].as_str().unwrap();
    assert_eq!(name("Service"), format!("a-{}-service", "b".repeat(53)));
    assert_eq!(name("Certificate"), format!("a-{}-se-cert", "b".repeat(53)));
    operator.0.api_versions.push("cert-manager.io/v1".into());
    assert_eq!(
        operator.connected().render().one("Certificate")["spec"].get("commonName"),
        None
    );
}

#[test]
fn shipped_service_is_merged_with_the_generated_one() {
    let shipped = "
        apiVersion: v1
        kind: Service
        metadata: {name: pots-service, labels: {a: b}}
        spec: {selector: {app: stale}, ports: [{port: 8080}, {name: hook, port: 443, targetPort: 1}]}";
    let second = "{generateName: second.example.com, containerPort: 444}";
    let objects = Operator::new()
        .webhooks(&["{}", second])
        .file("manifests/svc.yaml", shipped)
        .render();
    let expected = "
        selector: {app: pots}
        ports:
          - {name: tcp-8080, port: 8080}
          - {name: hook, port: 443, targetPort: 9443}
          - {name: '444', port: 444, targetPort: 9443}";
    assert_eq!(objects.one("Service")["spec"], value(expected));
    assert_eq!(
        objects.one("Service")["metadata"]["labels"],
        json!({"a": "b"})
    );
}

#[test]
fn api_service_is_registered_and_may_delegate_authentication() {
    let objects = Operator::new()
        .set("/spec/apiservicedefinitions", APIS)
        .render();
    let api = objects.one("APIService");
    assert_eq!(api["metadata"]["name"], "v1.kiln.example.com");
    assert_eq!(
        api["metadata"]["annotations"][INJECT],
        "ops/pots-service-cert"
    );
    assert_eq!(
        api["spec"]["service"],
        value("{name: pots-service, namespace: ops, port: 6443}")
    );
    assert_eq!(
        objects.one("Service")["spec"]["ports"][0]["targetPort"],
        6443
    );
    assert_eq!(
        objects.all("ClusterRoleBinding")[1]["roleRef"]["name"],
        "system:auth-delegator"
    );
    let reader = objects.one("RoleBinding");
    assert_eq!(reader["metadata"]["namespace"], "kube-system");
    assert_eq!(
        reader["roleRef"]["name"],
        "extension-apiserver-authentication-reader"
    );
    assert_eq!(reader["subjects"][0]["name"], "potter");
}

#[test]
fn cluster_without_cert_manager_is_told_both_ways_out() {
    let mut operator = Operator::with_webhook().connected();
    let refusal = operator.refusal();
    assert!(
        refusal.contains("install cert-manager, or set `certificates: self-signed`"),
        "{refusal}"
    );
    operator.0.api_versions.push("cert-manager.io/v1".into());
    operator.render().one("Certificate");
    Operator::new().connected().render().one("Deployment");
}

#[test]
fn self_signed_certificate_chains_to_every_ca_bundle() {
    let objects = self_signed()
        .all_namespaces_only()
        .webhooks(&["{}", CONVERSION])
        .set("/spec/apiservicedefinitions", APIS)
        .render();
    assert!(!json!(objects.0).to_string().contains("cert-manager"));
    let data = &objects.one("Secret")["data"];
    for (kind, pointer) in [
        (
            "ValidatingWebhookConfiguration",
            "/webhooks/0/clientConfig/caBundle",
        ),
        (
            "CustomResourceDefinition",
            "/spec/conversion/webhook/clientConfig/caBundle",
        ),
        ("APIService", "/spec/caBundle"),
    ] {
        assert_eq!(objects.one(kind).pointer(pointer), Some(&data["ca.crt"]));
    }

    let pem = |key: &str| {
        String::from_utf8(STANDARD.decode(data[key].as_str().unwrap()).unwrap()).unwrap()
    };
    let [leaf, ca] = ["tls.crt", "ca.crt"].map(|key| Certificate::from_pem(pem(key)).unwrap());
    let public = |certificate: &Certificate| {
        let key = &certificate
            .tbs_certificate()
            .subject_public_key_info()
            .subject_public_key;
        VerifyingKey::from_sec1_bytes(key.raw_bytes()).unwrap()
    };
    let signature = DerSignature::from_bytes(leaf.signature().raw_bytes()).unwrap();
    public(&ca)
        .verify(&leaf.tbs_certificate().to_der().unwrap(), &signature)
        .unwrap();
    assert_eq!(
        *SigningKey::from_pkcs8_pem(&pem("tls.key"))
            .unwrap()
            .verifying_key(),
        public(&leaf)
    );
}

#[test]
fn self_signed_certificate_is_kept_over_an_upgrade() {
    let mut operator = self_signed();
    let installed = operator.render();
    assert_ne!(
        operator.render().pod_annotations(),
        installed.pod_annotations()
    );
    operator.0.cluster = installed.0.clone();
    assert_eq!(operator.set("/spec/version", "2.0.0").render(), installed);
}

#[test]
fn self_signed_certificate_is_replaced_when_it_would_not_serve() {
    let secret_of = |operator: &Operator| operator.render().one("Secret").clone();
    let good = secret_of(&self_signed());
    let mut elsewhere = self_signed();
    elsewhere.0.namespace = "other".into();
    let foreign = secret_of(&elsewhere)["data"].clone();
    for (pointer, damage) in [
        ("/data", foreign.clone()),
        ("/data/ca.crt", foreign["ca.crt"].clone()),
        ("/data/tls.crt", "Cg==".into()),
        ("/data/tls.key", "".into()),
        ("/data", Value::Null),
    ] {
        let mut secret = good.clone();
        *secret.pointer_mut(pointer).unwrap() = damage;
        let mut operator = self_signed();
        operator.0.cluster = vec![secret.clone()];
        assert_ne!(
            secret_of(&operator)["data"]["tls.crt"],
            secret["data"]["tls.crt"],
            "{pointer}"
        );
    }
}
