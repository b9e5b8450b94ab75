//! `toYaml`, `toYamlPretty` and `toToml`, byte for byte.

use fastrand::Rng;
use kitbag_sdk::serde_json::{Value, json};

use crate::oracle::{chart, seeds};

/// Pieces of strings, between `|`: whatever some rule of the emitters looks for.
const PIECES: &str = "a|B|word| | |  |\n|\n|\t|\r|:|: |#| #|-|- |?|'|\"|\\|,|[|{|*|&|!|%|@|`|>|<<|=|~|\
    .|...|---|_|0|1|7|09|10|0x1F|0b1|0o7|1e3|1e999|.5|+|1:30|y|No|null|true|.inf|.NaN|2024-01-02|\
    2023-2-29|T10:00:00Z| 1:2:3|+01:00|é|日本|😀|\u{a0}|\u{2028}|\u{feff}|\u{1}|\u{1b}|/|\
    the quick brown fox jumps over the lazy dog|18446744073709551615";

fn string(rng: &mut Rng) -> String {
    let pieces: Vec<_> = PIECES.split('|').chain(["|"]).collect();
    let prose = rng.u8(..4) == 0;
    let count = if prose {
        rng.usize(..60)
    } else {
        rng.usize(..4)
    };
    let piece = |_| match rng.u8(..30) {
        0..=17 if prose => "words ",
        18..=27 if prose => "x",
        _ => pieces[rng.usize(..pieces.len())],
    };
    (0..count).map(piece).collect()
}

/// go-yaml's order of keys has cycles among numbers followed by letters, and then its output
/// depends on Go's map order. Two keys cannot form one.
fn value(rng: &mut Rng, depth: u32) -> Value {
    let numbers = [
        0.0, -0.0, 1.5, 1e6, 12345678.9, 1e-7, 1e15, 1e19, 1e20, 1e21, -1e19, 0.00001,
    ];
    match rng.u8(..if depth == 0 { 7 } else { 14 }) {
        0 => rng
            .choice([Value::Null, true.into(), json!([]), json!({})])
            .unwrap(),
        1 => rng.choice(numbers).into(),
        2..=6 => string(rng).into(),
        7..=9 => (0..rng.u8(1..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(1..3))
            .map(|_| (string(rng), value(rng, depth - 1)))
            .collect(),
    }
}

#[test]
fn generated_values_are_written_as_helm_writes_them() {
    let template = "{{ range .Files.Get `data.json` | fromJsonArray }}{{ $v := . }}\
        {{ range list (toYaml .) (toYamlPretty .) (toToml (dict `k` .)) }}\n---\n\
        { kind: A, of: {{ toJson $v }}, text: {{ toJson . }} }{{ end }}{{ end }}";
    for mut rng in seeds(4) {
        let data: Value = (0..400).map(|_| value(&mut rng, 3)).collect();
        let case = chart()
            .file("data.json", data.to_string())
            .file("templates/a.yaml", template);
        assert_eq!(case.compared().unwrap().len(), 1200);
    }
}

#[test]
fn keys_are_in_go_yamls_order() {
    let case = chart().file(
        "values.yaml",
        "{a10: 1, a2: 1, aB: 1, a_: 1, B: 1, _z: 1, a02: 1}",
    );
    let keys = case.prints("{{ toYaml .Values }}").replace(": 1", "");
    assert_eq!(keys, "_z\nB\na_\na2\na02\na10\naB");
}

#[test]
fn many_numbered_keys_sort_by_their_numbers() {
    let body = "{{ $d := dict }}{{ range until 300 }}{{ $_ := set $d (printf `k%d` .) . }}{{ end }}\
        {{ toYaml $d }}";
    let expected: Vec<_> = (0..300).map(|n| format!("k{n}: {n}")).collect();
    assert_eq!(chart().prints(body), expected.join("\n"));
}

#[test]
fn large_numbers_print_as_floats_but_convert_as_integers() {
    let case = chart()
        .file("values.yaml", "a: 12345678")
        .config(json!({"b": 1000000}));
    let body = "{{ .Values.a }} {{ .Values.b }} {{ toYaml .Values.a }} {{ toJson .Values.a }} \
        {{ toYamlPretty .Values.a }}";
    assert_eq!(
        case.prints(body),
        "1.2345678e+07 1e+06 12345678 12345678 1.2345678e+07"
    );
}

#[test]
fn unusual_values_convert_as_in_helm() {
    for (body, expected) in [
        (
            r#"{{ toYaml "a\x7f" }}|{{ toYaml "a \u0085 b\u0085\u0085c" }}"#,
            "||-\n  a b\n  c",
        ),
        (
            "{{ toYaml (b64dec `/w==`) }} {{ toYamlPretty (b64dec `/w==`) }}",
            "\u{fffd} !!binary /w==",
        ),
        (
            "{{ toYaml (semver `1.2.3`) }} {{ toYaml nil }} {{ toYaml (fromJson `null`) }}",
            "1.2.3 null null",
        ),
        (
            "{{ $t := toDate `2006` `2020` }}{{ toYaml $t }} {{ toYamlPretty $t }} {{ toToml (dict `t` $t) }}",
            "\"2020-01-01T00:00:00Z\" 2020-01-01T00:00:00Z t = 2020-01-01T00:00:00Z\n",
        ),
        (
            "{{ toYaml .Capabilities.KubeVersion }}",
            "Major: \"1\"\nMinor: \"34\"\nVersion: v1.34.0",
        ),
        (
            "{{ toToml 1 }} {{ toToml (list (dict)) }}",
            "1 toml: top-level values must be Go maps or structs",
        ),
    ] {
        assert_eq!(chart().prints(body), expected);
    }
}

#[test]
fn readers_put_their_error_in_the_result() {
    let calls = "fromYaml `a`|fromYaml `- a`|fromYaml ``|fromYaml `a: 1\n---\nb: 2`|fromYamlArray `a: 1`|\
        fromYamlArray ``|fromYamlArray `[1, y]`|fromJson `1`|fromJson ``|fromJson `null`|fromJson `{a`|\
        fromJsonArray `{}`|fromJsonArray `null`|fromJsonArray `[1e3]`|keys (fromYaml `a: [`)|\
        keys (fromToml `a =`)|typeOf (fromToml `a = 1`).a|typeOf (fromToml `[[a]]`).a|\
        typeOf (fromToml `a = [{}]`).a|\
        fromToml `a = 0x1_0\nb = [1_0.5, 'x']\nc = 1979-05-27\nd = 1979-05-27 07:32:00-07:00\n[e.f]\n[[g]]\nh.i = true`";
    let body: String = calls
        .split('|')
        .map(|call| format!("{{{{ {call} | toJson }}}}\n"))
        .collect();
    let printed = chart().prints(&body);
    assert!(printed.starts_with(r#"{"Error":"error unmarshaling JSON: while decoding JSON"#));
}

#[test]
fn a_value_that_holds_itself_is_an_error_and_no_crash() {
    for function in ["mustToYaml", "mustToJson", "toToml"] {
        let body = format!("{{{{ $a := dict }}}}{{{{ {function} (set $a `a` $a) }}}}");
        let failure = chart().file("templates/a.yaml", body).render().unwrap_err();
        assert!(failure.message.contains("contains itself"), "{failure}");
    }
}
