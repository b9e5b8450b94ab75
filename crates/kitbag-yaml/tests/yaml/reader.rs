//! Streams, errors and limits. `kubectl` and `helm` check what a document means.

use kitbag_yaml::{self as yaml, Error};
use kitbag_yaml_samples::{documents, generated};

fn json(text: &str) -> Result<String, Error> {
    yaml::parse(text).map(|document| document.root().to_json())
}

#[test]
fn valid_texts_give_their_first_document() {
    for (text, expected) in documents::VALID {
        assert_eq!(json(text).unwrap(), *expected, "{text:?}");
    }
}

#[test]
fn half_of_a_surrogate_pair_is_refused() {
    for text in documents::HALF_CHARACTERS {
        assert!(json(text).is_err(), "{text}");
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
fn a_stream_loses_no_text_after_a_document() {
    let error = yaml::documents("  a: 1\nb: 2").find_map(Result::err);
    assert_eq!(error.unwrap().line, 2);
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
    for (text, cause) in documents::INVALID {
        let error = json(text).unwrap_err();
        assert_eq!(error.line, 2, "{error}");
        assert!(error.message.contains(cause), "{error}");
        assert!(!error.message.contains("hunter2"), "{error}");
    }
}

#[test]
fn depth_is_limited_to_256() {
    for text in documents::nested(256) {
        assert!(yaml::parse(&text).unwrap().root().to_value().is_array());
    }
    for text in [257, 100_000].map(documents::nested).concat() {
        assert!(json(&text).unwrap_err().message.contains("256"));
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
    let mut trees = 0;
    for text in &generated::noise() {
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
