//! The YAML reader, and the writer behind `kitbag render`. The input is a stream of documents.

#![no_main]

use kitbag_yaml::{self as yaml, Node, View};
use serde_json::Value;

/// What the reader promises of a tree.
const MAX_DEPTH: usize = 256;
/// What serde_json reads.
const MAX_JSON_DEPTH: usize = 127;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for document in yaml::documents(text).flatten() {
        check_tree(document.root());
    }
    let stream = read(text);
    if let Some(Err(line)) = stream.last() {
        let breaks = text.matches(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']);
        assert!(
            (1..=breaks.count() + 2).contains(&(*line as usize)),
            "no line {line}"
        );
    }
    if !text.contains('\r') {
        assert_eq!(read(&text.replace('\n', "\r\n")), stream, "with CRLF");
    }
    if !text.starts_with('\u{feff}') {
        assert_eq!(read(&format!("\u{feff}{text}")), stream, "with a BOM");
    }
});

/// Each document as JSON, or the line of its error.
fn read(text: &str) -> Vec<Result<String, u32>> {
    yaml::documents(text)
        .map(|document| Ok(document.map_err(|error| error.line)?.root().to_json()))
        .collect()
}

fn check_tree(root: Node<'_>) {
    let (depth, json) = (depth(root), root.to_json());
    assert!(depth <= MAX_DEPTH);
    if depth <= MAX_JSON_DEPTH {
        assert_eq!(
            serde_json::from_str::<Value>(&json).unwrap(),
            root.to_value()
        );
    }
    if depth < MAX_DEPTH {
        reads_back(format!(r#"{{"a":{json}}}"#));
    }
}

/// The writer is given only objects.
fn reads_back(json: String) {
    let mut written = Vec::new();
    yaml::write(&json, &mut written).unwrap();
    let written = String::from_utf8(written).unwrap();
    assert_eq!(read(&written), [Ok(json)], "written as {written:?}");
}

/// Also checks what [`View`] promises of each node.
fn depth(node: Node<'_>) -> usize {
    match node.view() {
        View::Seq(items) => 1 + items.map(depth).max().unwrap_or(0),
        View::Map(entries) => {
            assert!(entries.clone().is_sorted_by(|a, b| a.0 < b.0));
            assert!(entries.clone().all(|(key, _)| node.get(key).is_some()));
            1 + entries.map(|(_, value)| depth(value)).max().unwrap_or(0)
        }
        View::Float(number) => {
            assert!(number.is_finite());
            0
        }
        _ => 0,
    }
}
