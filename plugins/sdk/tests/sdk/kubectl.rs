//! The real kubectl says what a document means.

use kitbag_harness::tools;
use serde_json::Value;

use crate::shipped::read_manifests;

/// An object that holds the text under the key `v`.
fn object(text: &str) -> String {
    format!("---\napiVersion: v1\nkind: Case\nmetadata: {{name: case}}\nv:{text}\n")
}

fn kubectl(file: &str) -> Result<Vec<Value>, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cases.yaml");
    std::fs::write(&path, file).unwrap();
    let mut command = tools::command("kubectl").unwrap();
    command.env("KUBECONFIG", folder.path().join("none"));
    command.args(["label", "--local", "a=b", "--output=json", "--filename"]);
    let output = tools::output(command.arg(&path)).map_err(|error| error.to_string())?;
    let objects = serde_json::Deserializer::from_str(&output).into_iter();
    Ok(objects.map(Result::unwrap).collect())
}

/// kubectl prints integers above `i64::MAX` as floats.
fn rounded(value: &Value) -> Value {
    match value {
        Value::Number(number) if !number.is_i64() => {
            format!("{:.12e}", number.as_f64().unwrap()).into()
        }
        other => other.clone(),
    }
}

fn assert_same_as_kubectl(cases: &[impl AsRef<str>]) {
    let file: String = cases.iter().map(|case| object(case.as_ref())).collect();
    let expected = kubectl(&file).unwrap();
    assert_eq!(expected.len(), cases.len());
    let mut differences = Vec::new();
    for (case, expected) in cases.iter().map(AsRef::as_ref).zip(expected) {
        let found = read_manifests(object(case))
            .map(|objects| serde_json::from_str::<Value>(&objects[0].json).unwrap())
            .map(|object| rounded(&object["v"]));
        if found != Ok(rounded(&expected["v"])) {
            differences.push(format!("{case:?}: {found:?}, not {}", expected["v"]));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn scalars_resolve_alike() {
    let scalars = "0644 0o17 0O17 08 0x1F 0X1f -0x1 0b11 -0b11 0b-1 1_000 1__0 +1 -0 0x 1e3 1E+3 1.0 1. .5 -.5 \
        ._5 .5_5 1e999 1e21 1e-7 1:30 1.2.3 9223372036854775807 9223372036854775808 \
        -9223372036854775808 -9223372036854775809 +9223372036854775808 99999999999999999999 \
        y Y n yes YES yEs no on off Off oFF true True tRue null Null NULL nULL ~ = << inf +inf -nan \
        2024-01-02 2024-01-02T03:04:05Z '1' \"off\" 0é";
    let cases: Vec<_> = scalars
        .split(' ')
        .map(|scalar| format!(" {scalar}"))
        .collect();
    assert_same_as_kubectl(&cases);
}

#[test]
fn generated_numbers_resolve_alike_as_values_and_keys() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut cases = Vec::new();
    for _ in 0..1500 {
        let length = random.usize(2..9);
        let letters = (0..length).map(|_| random.choice(*b"000011789..__+-eExob").unwrap());
        let scalar: String = letters.map(char::from).collect();
        cases.extend([format!(" {scalar}"), format!("\n  {scalar}: x")]);
    }
    assert_same_as_kubectl(&cases);
}

#[test]
fn keys_tags_and_merges_resolve_alike() {
    assert_same_as_kubectl(&[
        " {1: a, 1.5: b, on: c, 0x10: d, 1e3: e, 1e6: f, 1e-5: g, 3.14159265358: h, .inf: i, .nan: j}",
        " {a: 1, b: {c: 1}, a: 2, b: {d: 2}}",
        " {a: 1, <<: {a: 2, b: 3}, b: 4}",
        " {<<: [{a: 1}, {a: 2, b: 2}], <<: {c: 3}}",
        " {'<<': {a: 1}, !!merge <<: {b: 1}}",
        "\n- &a {b: &c [1]}\n- *c\n- <<: *a\n- &c 2\n- *c\n- &k key: *k\n- *k : 1",
        " [!!str 1, !!int '1', !!float 1, !!bool yes, !!null '', !own 1, ! 1, !!timestamp 2001-01-01]",
        " !!binary |\n  aGVs\n  bG8=",
        " !!set {a, b}",
        " !!str",
        " &a",
    ]);
}

/// Much of this breaks YAML 1.2's rules, and all of it comes out of real templates.
#[test]
fn loose_syntax_is_read_alike() {
    assert_same_as_kubectl(&[
        "\n  a: [\n  1,\n  2\n  ]",
        "\n  a: {\n\"b\": 1,\n}",
        "\n  a: [b\nc]",
        "\n  a: \"b\nc\"",
        "\n  a: 'b\n\n  c'",
        "\n  a: \"b\"# c",
        "\n  a: [b]# c",
        "\n  a: |# c\n    b",
        "\n  a: |\n    b\n# c\n    \n  d: e",
        "\n  a: |2\n     b\n    c\n",
        "\n  a: |+\n    b\n\n\n  c: >-\n    d\n    e\n\n     f\n",
        "\n  a: |\n  b: >\n\n  c: |-\n    \n",
        "\n  a: |\n    b\n    \tc\n",
        "\n  a:\tb\t\n  c: d\te",
        "\n  a: b\n    c\n\n    d",
        "\n  a:\n  - b\n  -\n  - - c",
        " [a:b, 'c':d, http://e/f, g: h, -i, -]",
        " {a:1, b, \"c\":2}",
        " \"\\' \\x41 \\u00e9 \\U0001F600 \\e \\0 \\_ \\\n  a\"",
        " a#b",
        "\n  a:\n  |-\n    b\n  c: &k d\n  *k: e",
        " 'a\u{a0}b\u{feff}c'",
        "\r\n  a: |\r\n    b\r\n    c\r\n  d: \"e\r\n    f\"\r",
    ]);
}

#[test]
fn what_kubectl_refuses_is_refused() {
    for case in [
        " .nan",
        " {~: a}",
        " {[a]: b}",
        " {<<: ~}",
        " {<<: [a]}",
        " &a [*a]",
        " *unknown",
        " !!int a",
        " !!binary '*'",
        " a: b",
        " - a",
        " [a",
        " \"a",
        " \"\\q\"",
        " @a",
        "\n\ta: b",
        "\n    a: b\n  c: d",
    ] {
        let file = object(case);
        assert!(kubectl(&file).is_err(), "{case:?}");
        assert!(read_manifests(&file).is_err(), "{case:?}");
    }
}
