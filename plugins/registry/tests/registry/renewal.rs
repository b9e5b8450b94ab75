//! How a self-signed certificate is replaced while the operator goes on serving.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use p256::ecdsa::signature::Verifier;
use p256::ecdsa::{DerSignature, VerifyingKey};
use serde_json::{Value, json};
use x509_cert::Certificate;
use x509_cert::der::Encode;

use crate::fixture::{Objects, Operator};
use crate::serving::{APIS, CONVERSION};

const SECOND: u64 = 1_000_000_000;
const DAY: u64 = 24 * 3600 * SECOND;
/// The kinds that hold a `caBundle`, and where.
const HOLDERS: [(&str, &str); 4] = [
    (
        "MutatingWebhookConfiguration",
        "/webhooks/0/clientConfig/caBundle",
    ),
    (
        "ValidatingWebhookConfiguration",
        "/webhooks/0/clientConfig/caBundle",
    ),
    (
        "CustomResourceDefinition",
        "/spec/conversion/webhook/clientConfig/caBundle",
    ),
    ("APIService", "/spec/caBundle"),
];

/// An operator that is called in every way, and its first render, which is in the cluster.
fn installed() -> (Operator, Objects) {
    let mut operator = Operator::new()
        .all_namespaces_only()
        .webhooks(&["{}", "type: MutatingAdmissionWebhook", CONVERSION])
        .set("/spec/apiservicedefinitions", APIS)
        .config("certificates: self-signed")
        .connected();
    // Certificates count in whole seconds.
    operator.0.unix_nanos -= operator.0.unix_nanos % SECOND;
    let objects = roll_out(&mut operator);
    (operator, objects)
}

fn roll_out(operator: &mut Operator) -> Objects {
    operator.0.expires.take();
    let objects = operator.render();
    operator.0.cluster = objects.0.clone();
    objects
}

/// Moves the clock to when the last render expires, and returns how far that is.
fn wait(operator: &mut Operator) -> u64 {
    let then = operator.0.expires.get().unwrap();
    then - std::mem::replace(&mut operator.0.unix_nanos, then)
}

fn live<'o>(operator: &'o mut Operator, kind: &str) -> &'o mut Value {
    let mut objects = operator.0.cluster.iter_mut();
    objects.find(|object| object["kind"] == kind).unwrap()
}

fn served(objects: &Objects) -> &Value {
    &objects.one("Secret")["data"]["tls.crt"]
}

fn certificates(encoded: &Value) -> Vec<Certificate> {
    Certificate::load_pem_chain(&STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap()
}

/// Whether every `caBundle` of one render has the CA that signed what another serves.
fn trusts(clients: &Objects, server: &Objects) -> bool {
    let leaf = certificates(served(server)).remove(0);
    let signature = DerSignature::from_bytes(leaf.signature().raw_bytes()).unwrap();
    let signed = leaf.tbs_certificate().to_der().unwrap();
    let has_signed = |ca: &Certificate| {
        let key = &ca
            .tbs_certificate()
            .subject_public_key_info()
            .subject_public_key;
        let key = VerifyingKey::from_sec1_bytes(key.raw_bytes()).unwrap();
        key.verify(&signed, &signature).is_ok()
    };
    HOLDERS.iter().all(|(kind, pointer)| {
        let bundle = certificates(clients.one(kind).pointer(pointer).unwrap());
        bundle.iter().any(has_signed)
    })
}

#[test]
fn any_mix_of_two_successive_renders_is_trusted() {
    let (mut operator, mut old) = installed();
    for _renewal in 0..3 {
        assert!(wait(&mut operator) > 3619 * DAY);
        let first = roll_out(&mut operator);
        assert_eq!(served(&first), served(&old));
        assert_eq!(first.pod_annotations(), old.pod_annotations());

        assert_eq!(wait(&mut operator), 10 * SECOND);
        let second = roll_out(&mut operator);
        assert_ne!(served(&second), served(&old));
        assert_ne!(second.pod_annotations(), old.pod_annotations());
        for (a, b) in [(&old, &first), (&first, &second)] {
            assert!(trusts(a, b) && trusts(b, a));
        }

        let data = &second.one("Secret")["data"];
        assert_eq!(data.as_object().unwrap().len(), 3);
        assert_eq!(certificates(&data["ca.crt"]).len(), 2);
        assert_eq!(roll_out(&mut operator), second);
        old = second;
    }
}

#[test]
fn nothing_changes_before_its_time() {
    let (mut operator, mut last) = installed();
    for expected in [3620 * DAY, 10 * SECOND] {
        assert_eq!(wait(&mut operator), expected);
        operator.0.unix_nanos -= 1;
        assert_eq!(roll_out(&mut operator), last);
        assert_eq!(wait(&mut operator), 1);
        last = roll_out(&mut operator);
    }
}

#[test]
fn new_certificate_waits_for_every_ca_bundle() {
    for (kind, _) in HOLDERS {
        let (mut operator, old) = installed();
        wait(&mut operator);
        let first = roll_out(&mut operator);
        for seconds in [10, 40, 200] {
            assert_eq!(wait(&mut operator), seconds * SECOND);
            *live(&mut operator, kind) = old.one(kind).clone();
            assert_eq!(roll_out(&mut operator), first, "{kind}");
        }
        wait(&mut operator);
        assert_ne!(served(&roll_out(&mut operator)), served(&old));
    }
}

#[test]
fn waiting_ends_when_the_old_certificate_does() {
    let (mut operator, old) = installed();
    let end = operator.0.unix_nanos + 3650 * DAY;
    let mut renders = 0;
    while operator.0.unix_nanos < end {
        wait(&mut operator);
        *live(&mut operator, "APIService") = old.one("APIService").clone();
        let is_kept = served(&roll_out(&mut operator)) == served(&old);
        assert_eq!(is_kept, operator.0.unix_nanos < end);
        renders += 1;
    }
    assert_eq!((operator.0.unix_nanos, renders), (end, 10));
}

#[test]
fn running_pods_stay_trusted_when_the_secret_is_lost() {
    let (mut operator, old) = installed();
    operator
        .0
        .cluster
        .retain(|object| object["kind"] != "Secret");
    let new = roll_out(&mut operator);
    assert_ne!(served(&new), served(&old));
    assert!(trusts(&new, &new) && trusts(&new, &old));
}

#[test]
fn certificate_for_another_service_is_replaced_at_once_and_stays_trusted() {
    let (mut operator, old) = installed();
    operator.0.namespace = "other".into();
    live(&mut operator, "Secret")["metadata"]["namespace"] = "other".into();
    let new = roll_out(&mut operator);
    assert_ne!(served(&new), served(&old));
    assert!(trusts(&new, &new) && trusts(&new, &old));
}

#[test]
fn certificate_that_olm_issued_goes_on_serving() {
    let (mut operator, old) = installed();
    let data = &old.one("Secret")["data"];
    live(&mut operator, "Secret")["data"] =
        json!({"tls.crt": data["tls.crt"], "tls.key": data["tls.key"], "olmCAKey": data["ca.crt"]});
    assert_eq!(roll_out(&mut operator), old);
}

#[test]
fn secret_that_the_first_release_made_is_kept_and_restarts_no_pod() {
    let secret: Value = serde_json::from_str(include_str!("secret-0.1.0.json")).unwrap();
    let (mut operator, _) = installed();
    let leaf = certificates(&secret["data"]["tls.crt"]).remove(0);
    let end = leaf.tbs_certificate().validity().not_after;
    operator.0.unix_nanos = end.to_unix_duration().as_secs() * SECOND - 31 * DAY;
    *live(&mut operator, "Secret") = secret.clone();
    let objects = roll_out(&mut operator);
    assert_eq!(objects.one("Secret")["data"], secret["data"]);
    assert_eq!(
        objects.pod_annotations()["core.rukpak.io/certificate-sha256"],
        "fded8839974795be0baf32abc6e53c9477af1b83f717210f4e4f6413dad0d0c3"
    );
    assert_eq!(wait(&mut operator), DAY);
}
