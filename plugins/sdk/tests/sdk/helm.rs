//! The grammar against go-yaml's, on generated documents: Helm's `fromYaml` reads thousands in
//! one run, and gives an error as a value.

use std::fs;

use fastrand::Rng;
use kitbag_harness::tools;
use kitbag_sdk::yaml;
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

fn words(random: &mut Rng, line_break: &str) -> String {
    let words = ["a", "b", "é", "1", "off", "c:d", "e#f", "-g"];
    let gaps = [
        " ",
        " ",
        "  ",
        line_break,
        &format!("\n{line_break}"),
        &format!("{line_break} "),
    ];
    let mut text = random.choice(words).unwrap().to_owned();
    for _ in 0..random.usize(..5).saturating_sub(2) {
        text.extend([random.choice(gaps).unwrap(), random.choice(words).unwrap()]);
    }
    text
}

/// A node that is valid after `key:` or `-`, with its further lines indented by `indent`.
fn node(random: &mut Rng, indent: usize, in_brackets: bool) -> String {
    let line = format!("\n{}", " ".repeat(indent));
    let children = |random: &mut Rng, in_brackets, before: &dyn Fn(&mut Rng) -> String| {
        let child = |_| before(random) + &node(random, indent + 2, in_brackets);
        (0..2).map(child).collect::<Vec<_>>()
    };
    let key = |random: &mut Rng| {
        random
            .choice(["a:", "b:", "'c':", "\"d\" :", "&y e:"])
            .unwrap()
            .to_owned()
    };
    let property = random
        .choice([" &x", " !!str", "", "", "", "", "", ""])
        .unwrap();
    let kinds = match (indent, in_brackets) {
        (7.., _) => 4,
        (_, true) => 6,
        _ => 12,
    };
    let body = match random.usize(..kinds) {
        0 => format!(" {}", words(random, &line)),
        1 => format!(" '{}''{}'", words(random, &line), words(random, &line)),
        2 => format!(
            " \"{}\\n\\{line}{}\"",
            words(random, &line),
            words(random, &line)
        ),
        3 => {
            return random
                .choice([" *z", " ~", " []", " {}"])
                .unwrap()
                .to_owned();
        }
        4 => format!(
            " [{}]",
            children(random, true, &|_| String::new()).join(",")
        ),
        5 => format!(
            " {{{}}}",
            children(random, true, &key).join(&format!(",{line}"))
        ),
        6 | 7 => {
            let header = random
                .choice(["|", ">", "|-", ">+", "|+", ">-", "|1", ">2-"])
                .unwrap();
            format!(
                " {header}{line}{}{line}{}",
                words(random, &line),
                words(random, &line)
            )
        }
        8 => children(random, false, &|_| format!("{line}-")).concat(),
        9 => format!(
            "{line}- a: 1{line}  ? b{line}  :{}",
            node(random, indent + 4, false)
        ),
        _ => children(random, false, &|random| line.clone() + &key(random)).concat(),
    };
    format!("{property}{body}")
}

/// A valid document, damaged in up to three places as a template might damage it.
fn document(random: &mut Rng) -> String {
    let text = format!(
        "z: &z {{k: 1}}\nv:{}\nw:{}",
        node(random, 2, false),
        node(random, 1, false)
    );
    let mut text: Vec<String> = text.chars().map(String::from).collect();
    let damage = [
        "", "", "", " ", "  ", "\n", "\n ", "\n\n", "\r\n", "#", " # c", ":", ": ", "-", "- ",
        "? ", ",", "[", "]", "{", "}", "'", "\"", "|", "\n---\n", "\n...\n", "<<: ", "*z", "&x ",
        "\\",
    ];
    for _ in 0..random.usize(..4) {
        let at = random.usize(13..text.len());
        let kept = if random.bool() { &text[at] } else { "" };
        text[at] = format!("{}{kept}", random.choice(damage).unwrap());
    }
    text.concat()
}

#[test]
fn generated_documents_are_read_as_helm_reads_them() {
    let seed = std::env::var("SEED").map_or(3, |seed| seed.parse().unwrap());
    let mut random = Rng::with_seed(seed);
    let cases: Vec<_> = (0..5000).map(|_| document(&mut random)).collect();
    crate::shipped::parse_all(&cases);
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
