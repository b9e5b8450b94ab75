//! These run natively, with `cargo test`: no WASM and no cluster.

use kitbag_sdk::serde_json::{self, json};
use kitbag_sdk::testing::TestHost;

use super::*;

const MAP: &str = "function(name) {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: name}}";

fn names(files: &[(&str, &str)], config: Value) -> Result<Vec<String>, String> {
    let files = files.iter().copied().chain([("lib/map.libsonnet", MAP)]);
    let rendered = Jsonnet::render(&TestHost::new(files).with_config(config));
    let name = |object: Object| {
        let object: Value = serde_json::from_str(&object.json).unwrap();
        object["metadata"]["name"].as_str().unwrap().to_owned()
    };
    let objects = rendered.map_err(|failure| failure.to_string())?.objects;
    Ok(objects.into_iter().map(name).collect())
}

#[test]
fn objects_are_found_in_arrays_objects_and_lists() {
    let main = "\u{feff}local map = import 'map.libsonnet';\r\n
        {a: [map('a'), if false then map('no')], b: {kind: 'List', items: [map('b')]}}";
    assert_eq!(names(&[(MAIN, main)], json!({})).unwrap(), ["a", "b"]);
}

#[test]
fn config_gives_the_top_level_arguments() {
    let main = "function(all, end='z') [
        (import 'map.libsonnet')('%s-%d-%s' % [std.extVar('name'), n, end]) for n in all.numbers]";
    let config = json!({"all": {"numbers": [1, 2]}});
    assert_eq!(
        names(&[(MAIN, main)], config).unwrap(),
        ["demo-1-z", "demo-2-z"]
    );
    let failure = names(&[(MAIN, main)], json!({"all": 1, "typo": 1})).unwrap_err();
    assert!(failure.ends_with("no parameter `typo`"), "{failure}");
}

#[test]
fn imports_are_sought_beside_the_file_and_then_in_the_libraries() {
    let files = [
        (MAIN, "import 'pkg/a.libsonnet'"),
        (
            "vendor/pkg/a.libsonnet",
            "(import '../../lib/map.libsonnet')(importstr 'name')",
        ),
        ("vendor/pkg/name", "beside"),
        ("name", "root"),
    ];
    assert_eq!(names(&files, json!({})).unwrap(), ["beside"]);
}

#[test]
fn failures_name_their_file_and_line() {
    for (source, expected) in [
        ("\nerror 'no'", "a.libsonnet:2: no"),
        ("{\n\na: }", "a.libsonnet:3: syntax error"),
        ("\n'open", "a.libsonnet:2: unfinished string"),
        ("x", "a.libsonnet:1: unknown variable `x`"),
        (
            "\nstd.length(1)",
            "a.libsonnet:2: argument 1 of std.length cannot be of type number",
        ),
        (
            "import '../../name'",
            r#"a.libsonnet:1: the bundle has no "../../name""#,
        ),
        (
            "local f(n) = 1 + f(n); f(0)",
            "a.libsonnet:1: stack overflow",
        ),
        (
            "{a: [{kind: 'Pod'}]}",
            "main.jsonnet: $.a[0].kind is in no object",
        ),
    ] {
        let files = [
            (MAIN, "import 'a.libsonnet'"),
            ("a.libsonnet", source),
            ("name", "1"),
        ];
        let failure = names(&files, json!({})).unwrap_err();
        assert!(failure.starts_with(expected), "{source}: {failure}");
    }
}
