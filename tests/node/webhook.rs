//! The API server calls the admission webhook of an operator bundle.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::cluster::{Run, becomes, eventually, kubectl};
use crate::installation::Installation;

pub const SELF_SIGNED: &str = "--set certificates=self-signed";

fn create_ticket(gate: &Installation, flags: &str, paid: bool) -> Result<String> {
    let ticket = json!({
        "apiVersion": "gate.example.com/v1",
        "kind": "Ticket",
        "metadata": {"generateName": "ticket-"},
        "spec": {"paid": paid},
    });
    (gate.kubectl(&format!("create -f - {flags}"))).feed(&ticket.to_string())
}

/// Checks that the `gate` bundle's webhook denies one Ticket in these words, and admits another.
#[track_caller]
pub fn assert_serves(gate: &Installation, words: &str) {
    // kube-proxy and the API server learn of a ready pod a moment after kitbag does.
    eventually(|| {
        let answer = format!("{:?}", create_ticket(gate, "--dry-run=server", false));
        let denial = format!("denied the request: {words}");
        ensure!(answer.contains(&denial), "{answer}");
        Ok(())
    });
    eventually(|| create_ticket(gate, "", true));
}

#[test]
fn a_webhook_with_a_self_signed_certificate_admits_and_denies() {
    let gate = Installation::of("gate", "gate");
    gate.install(SELF_SIGNED);
    assert_serves(&gate, "pay at the north gate");

    // The pod of a new revision is trusted too.
    let env = r#"--set-json deploymentConfig.env=[{"name":"GATE","value":"south"}]"#;
    gate.install(&format!("{SELF_SIGNED} {env}"));
    assert_serves(&gate, "pay at the south gate");
    let paid = gate.field("tickets", ".items[*].spec.paid");
    assert_eq!(paid.unwrap(), "true true");

    gate.uninstall("--deletion-policy DeleteAll");
    becomes("", || gate.kubectl("get pods,services -oname").attempt());
    let left = kubectl("get validatingwebhookconfigurations,crds -oname").run();
    assert!(!left.contains("gate.example.com"), "{left}");
}
