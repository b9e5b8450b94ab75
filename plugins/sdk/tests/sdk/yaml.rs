//! Streams, errors and limits. What a document means is checked against kubectl, next door.

use kitbag_sdk::yaml::{self, Error};

use crate::shipped;

fn json(text: &str) -> Result<String, Error> {
    shipped::parse_all(&[text]);
    yaml::parse(text).map(|document| document.root().to_json())
}

#[test]
fn values_are_those_of_yaml_1_1() {
    let text = "a: &a {x: 0644}\nb: {<<: *a, z: off}\nc: [2024-01-02, =, 1.0, 1e-3]\n7: ~\n";
    let expected =
        r#"{"7":null,"a":{"x":420},"b":{"x":420,"z":false},"c":["2024-01-02","=",1,0.001]}"#;
    assert_eq!(json(text).unwrap(), expected);
}

#[test]
fn two_escapes_make_one_character_beyond_the_basic_plane() {
    assert_eq!(json(r#"a: "\ud83d\ude80!""#).unwrap(), r#"{"a":"🚀!"}"#);
    for half in [
        r"\ud83d",
        r"\ud83du",
        r"\ud83d\n",
        r"\ud83d\u0041",
        r"\ude80",
    ] {
        assert!(json(&format!("a: \"{half}\"")).is_err(), "{half}");
    }
}

#[test]
fn documents_know_their_lines() {
    let text = "\u{feff}# a\r\na: 1\r\n--- # b\r\n\r\nb: |\r\n  x\r\n...\r\n---\r\n- c";
    let documents: Vec<_> = yaml::documents(text).map(Result::unwrap).collect();
    let found: Vec<_> = documents
        .iter()
        .map(|d| (d.line(), d.root().to_json()))
        .collect();
    let expected = [(2, r#"{"a":1}"#), (5, r#"{"b":"x\n"}"#), (9, r#"["c"]"#)];
    assert_eq!(found, expected.map(|(line, json)| (line, json.to_owned())));
}

#[test]
fn text_without_a_value_is_null() {
    for text in ["", "\n", "# note", "---", "---\n# note\n...\n", "\u{feff}"] {
        assert_eq!(json(text).unwrap(), "null", "{text:?}");
    }
}

#[test]
fn parse_reads_no_further_than_the_first_document() {
    assert_eq!(json("a: 1\n---\n[").unwrap(), r#"{"a":1}"#);
}

#[test]
fn a_stream_loses_no_text_after_a_document() {
    let error = yaml::documents("  a: 1\nb: 2").find_map(Result::err);
    assert_eq!(error.unwrap().line, 2);
}

#[test]
fn block_scalar_at_the_end_gains_no_line_feed() {
    assert_eq!(json("a: |\n  x").unwrap(), r#"{"a":"x"}"#);
}

#[test]
fn an_error_ends_the_stream() {
    let results: Vec<_> = yaml::documents("a\n---\n*b\n---\nc")
        .map(|d| d.is_ok())
        .collect();
    assert_eq!(results, [true, false]);
}

#[test]
fn errors_have_their_line_and_quote_no_value() {
    for (text, cause) in [
        ("a: 1\nb: hunter2: x", "mapping values"),
        ("a: 1\nb: !!int hunter2", "!!int"),
        ("a: 1\nb: .inf", "quote it"),
        ("a: 1\n~: hunter2", "key is null"),
        ("a: 1\nb: {{ hunter2 }}", "template"),
        ("a: 1\n<<: hunter2", "`<<`"),
        ("a: 1\nb: &b [*b]", "inside"),
        ("a:\u{a0}hunter2\nb: 1", "line 1 holds a no-break space"),
        ("a: 1\nb: *hunter2", "unknown anchor"),
        ("a:\n\tb: hunter2", "tab"),
        ("a: 1\nb: hunter2\u{1b}", "control"),
        ("a: 1\nb: \"hunter2\nc: 1\n", "never closed"),
        ("a: 1\nb: [hunter2,\nc\n", "never closed"),
        ("a: 1\nhunter2\n\nc: 1", "expected `:`"),
    ] {
        let error = json(text).unwrap_err();
        assert_eq!(error.line, 2, "{error}");
        assert!(error.message.contains(cause), "{error}");
        assert!(!error.message.contains("hunter2"), "{error}");
    }
}

#[test]
fn depth_is_limited_to_256() {
    let flow = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let block = |depth| "- ".repeat(depth) + "x";
    let aliased = |depth: usize| format!("- &a {}\n- {}*a", flow(200), "- ".repeat(depth - 201));
    for nested in [&flow as &dyn Fn(usize) -> String, &block, &aliased] {
        let text = nested(256);
        assert!(yaml::parse(&text).unwrap().root().to_value().is_array());
        assert!(json(&nested(257)).unwrap_err().message.contains("256"));
        assert!(json(&nested(100_000)).is_err());
    }
}

#[test]
fn aliases_are_limited_to_32_mib_a_stream() {
    let copies = |count| {
        format!(
            "---\n- &a {}\n{}",
            "x".repeat(1 << 20),
            "- *a\n".repeat(count)
        )
    };
    assert!(yaml::parse(&copies(31)).is_ok());
    let mut laughs = "a0: &a0 [x, x]\n".to_owned();
    for level in 1..100 {
        laughs += &format!(
            "a{level}: &a{level} [*a{0}, {{<<: {{k: *a{0}}}}}]\n",
            level - 1
        );
    }
    for text in [copies(32), copies(20).repeat(2), laughs] {
        let error = yaml::documents(&text).find_map(Result::err).unwrap();
        assert_eq!(error.message, "aliases expand to more than 32 MiB");
    }
}

#[test]
fn any_text_gives_an_error_or_a_tree_that_survives_json() {
    let pieces = [
        "a", "é", "0", "0x", "_", ".", ": ", ":", "- ", "? ", "\n", "\r\n", "\n  ", " ", "\t", "[",
        "]", "{", "}", ", ", "&a ", "*a", "<<", "!!str ", "! ", "|", ">-", "'", "\"", "\\", " #",
        "---", "...", "%", "\u{feff}",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut trees = 0;
    let text = |_| -> String {
        let length = random.usize(1..12);
        (0..length)
            .map(|_| random.choice(pieces).unwrap())
            .collect()
    };
    let texts: Vec<_> = (0..20_000).map(text).collect();
    shipped::parse_all(&texts);
    for text in &texts {
        for document in yaml::documents(text).flatten() {
            let written = document.root().to_json();
            assert_eq!(written, document.root().to_value().to_string(), "{text:?}");
            assert_eq!(
                yaml::parse(&written).unwrap().root().to_json(),
                written,
                "{text:?}"
            );
            trees += 1;
        }
    }
    assert!(trees > 2_000, "{trees}");
}
