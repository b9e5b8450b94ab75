//! The grammar against go-yaml's, on generated documents: Helm's `fromYaml` reads thousands in
//! one run, and gives an error as a value.

use std::fs;

use kitbag_harness::tools;
use kitbag_yaml as yaml;
use kitbag_yaml_samples::generated;
use serde_json::{Value, json};

const TEMPLATE: &str = r#"
{{- $results := list }}
{{- range .Files.Get "cases.json" | fromJsonArray }}
{{- $results = append $results (fromYaml .) }}
{{- end }}
results: {{ $results | toJson | b64enc }}
"#;

/// What Helm reads from each text, or why it refuses it.
fn helm(cases: &[String]) -> Vec<Result<Value, String>> {
    use base64::Engine;
    let chart = tempfile::tempdir().unwrap();
    let write = |path, text: &str| fs::write(chart.path().join(path), text).unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    write(
        "Chart.yaml",
        "{apiVersion: v2, name: cases, version: 1.0.0}",
    );
    write("templates/results.yaml", TEMPLATE);
    write("cases.json", &json!(cases).to_string());
    let mut helm = tools::command("helm").unwrap();
    helm.env("KUBECONFIG", chart.path().join("none"));
    let output = tools::output(helm.arg("template").arg(chart.path())).unwrap();
    let encoded = output.split_once("results: ").unwrap().1.trim();
    let text = base64::engine::general_purpose::STANDARD
        .decode(encoded)
        .unwrap();
    let results: Vec<Value> = serde_json::from_slice(&text).unwrap();
    assert_eq!(results.len(), cases.len());
    let sort = |result: Value| match result["Error"].as_str() {
        Some(error) => Err(error.to_owned()),
        None => Ok(result),
    };
    results.into_iter().map(sort).collect()
}

#[test]
fn generated_documents_are_read_as_helm_reads_them() {
    let cases = generated::documents();
    let (mut read, mut looser, mut differences) = (0, 0, Vec::new());
    for (case, expected) in cases.iter().zip(helm(&cases)) {
        let found = yaml::parse(case).map(|document| document.root().to_value());
        match (&found, &expected) {
            (Ok(found), Ok(expected)) if found == expected => read += 1,
            (Err(_), Err(_)) => {}
            // In brackets we allow a line break between a key's start and its `:`, as JSON does.
            (Ok(_), Err(error)) if error.contains("did not find expected ',' or") => looser += 1,
            _ => differences.push(format!("{case:?}\n  found {found:?}\n  Helm  {expected:?}")),
        }
    }
    differences.sort_by_key(String::len);
    let shortest = differences[..differences.len().min(15)].join("\n");
    assert!(
        differences.is_empty(),
        "{} differ:\n{shortest}",
        differences.len()
    );
    assert!(looser < 15, "{looser} were read that Helm refuses");
    assert!((1500..4000).contains(&read), "{read} were valid");
}
