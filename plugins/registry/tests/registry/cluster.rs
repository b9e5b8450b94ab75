//! Against a real API server: that it takes a render, and that the table of its types is current.
//!
//! After a change of the pinned Kubernetes, run these tests with `UPDATE=1` to rewrite the table.

use std::collections::BTreeMap;
use std::{env, fs};

use kitbag_harness::control_plane::ControlPlane;
use serde_json::{Value, json};

use crate::fixture::{Operator, POD};

const TABLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/shape/kubernetes.txt");
const HEADER: &str =
    "# Generated from the API server's OpenAPI documents by tests/registry/cluster.rs.\n";
/// The types that a bundle holds, each with its API group.
const ROOTS: [(&str, &str); 4] = [
    ("apps", "DeploymentSpec"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("rbac.authorization.k8s.io", "PolicyRule"),
    ("admissionregistration.k8s.io", "RuleWithOperations"),
];

#[test]
fn server_takes_every_generated_kind() {
    let service = "{apiVersion: v1, kind: Service, metadata: {name: pots-service}, spec: {ports: [{port: 80}]}}";
    let objects = Operator::new()
        .all_namespaces_only()
        .webhooks(&[
            "{}",
            "type: MutatingAdmissionWebhook",
            "{type: ConversionWebhook, conversionCRDs: [pots.example.com]}",
        ])
        .set("/spec/apiservicedefinitions", "owned: [{group: kiln.example.com, version: v1, deploymentName: pots, containerPort: 6443}]")
        .set(&format!("{POD}/containers/0/misplaced"), "1")
        .file("manifests/service.yaml", service)
        .config("certificates: self-signed")
        .connected()
        .render();
    let cluster = ControlPlane::start().unwrap();
    let file = cluster.path("render.json");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects.0});
    fs::write(&file, list.to_string()).unwrap();
    cluster.kubectl(&["create", "namespace", "ops"]).unwrap();
    let apply = [
        "apply",
        "--server-side",
        "--dry-run=server",
        "--filename",
        file.to_str().unwrap(),
    ];
    assert_eq!(
        cluster.kubectl(&apply).unwrap().lines().count(),
        objects.0.len()
    );
}

#[test]
fn table_of_types_is_the_servers() {
    let cluster = ControlPlane::start().unwrap();
    let mut schemas = BTreeMap::new();
    for (group, _) in ROOTS {
        let path = format!("/openapi/v3/apis/{group}/v1");
        let text = cluster.kubectl(&["get", "--raw", &path]).unwrap();
        let document: Value = serde_json::from_str(&text).unwrap();
        let all = document["components"]["schemas"].as_object().unwrap();
        schemas.extend(
            all.iter()
                .map(|(name, schema)| (short(name).to_owned(), schema.clone())),
        );
    }
    let table = table(&schemas);
    if env::var_os("UPDATE").is_some() {
        fs::write(TABLE, &table).unwrap();
    }
    assert!(
        fs::read_to_string(TABLE).unwrap() == table,
        "stale: run with UPDATE=1"
    );
}

fn short(name: &str) -> &str {
    name.rsplit('.').next().unwrap()
}

/// The roots and every type that they reach, in the format that `src/shape` reads.
fn table(schemas: &BTreeMap<String, Value>) -> String {
    let mut pending = ROOTS.map(|(_, name)| name).to_vec();
    let mut types = BTreeMap::new();
    while let Some(name) = pending.pop() {
        if types.contains_key(name) {
            continue;
        }
        let mut lines = vec![name.to_owned()];
        for (field, schema) in schemas[name]["properties"].as_object().unwrap() {
            // The server's to write.
            if (name, field.as_str()) == ("CustomResourceDefinition", "status") {
                continue;
            }
            let word = format!(" {field}:{}", shape(schema, schemas, &mut pending));
            match lines
                .last_mut()
                .filter(|line| line.len() + word.len() <= 100)
            {
                Some(line) => *line += &word,
                None => lines.push(format!(" {word}")),
            }
        }
        types.insert(name, lines.join("\n") + "\n");
    }
    HEADER.to_owned() + &types.into_values().collect::<String>()
}

fn shape<'s>(
    schema: &'s Value,
    schemas: &BTreeMap<String, Value>,
    reached: &mut Vec<&'s str>,
) -> String {
    let schema = schema.pointer("/allOf/0").unwrap_or(schema);
    match (schema["$ref"].as_str().map(short), schema["type"].as_str()) {
        (Some(name), _) if name.starts_with("JSONSchemaPropsOr") => "~JSONSchemaProps".into(),
        (Some(name), _) if schemas[name].get("properties").is_none() => "any".into(),
        (Some(name), _) => {
            reached.push(name);
            name.into()
        }
        (None, Some("array")) => format!("[]{}", shape(&schema["items"], schemas, reached)),
        (None, Some("object")) => format!(
            "{{}}{}",
            shape(&schema["additionalProperties"], schemas, reached)
        ),
        (None, scalar) => scalar.unwrap().into(),
    }
}
