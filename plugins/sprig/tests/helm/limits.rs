//! Input that would exhaust Go's stack or memory gets an error, and no input panics.

use crate::generate::Generator;
use crate::{render, render_text};

fn message(source: &str) -> String {
    render(source).unwrap_err().message().to_owned()
}

#[test]
fn a_map_that_contains_itself_is_refused_by_every_walk() {
    let cycles =
        r#"{{ $a := dict }}{{ $_ := set $a "k" $a }}{{ $b := dict }}{{ $_ := set $b "k" $b }}"#;
    let walks = [
        "$a",
        "quote $a",
        "printf `%d` $a",
        "mustToJson $a",
        "deepCopy $a",
        "deepEqual $a $b",
        "merge $a $b",
        "uniq (list $a $b)",
    ];
    for walk in walks {
        let message = message(&format!("{cycles}{{{{ {walk} }}}}"));
        assert!(message.contains("contains itself"), "{walk}: {message}");
    }
}

#[test]
fn a_value_nested_very_deep_is_dropped_safely() {
    let source = "{{ $x := 0 }}{{ range 50000 }}{{ $x = list (dict `k` $x) }}{{ end }}{{ len $x }}";
    assert_eq!(render_text(source), "1");
}

#[test]
fn a_huge_count_is_refused_before_memory_is_spent() {
    let calls = [
        "repeat 1000000000000 `ab`",
        "indent 1000000000000 `a`",
        "until 1000000000000",
        "untilStep -9223372036854775808 9223372036854775807 1",
        "seq 1000000000000",
        "randAlpha 1000000000000",
        "randBytes 1000000000000",
    ];
    for call in calls {
        let message = message(&format!("{{{{ {call} }}}}"));
        assert!(message.contains("over the limit"), "{call}: {message}");
    }
    assert!(message("{{ regexFind (repeat 5000 `(`) `` }}").contains("error parsing regexp"));
    assert!(message("{{ mustFromJson (repeat 5000 `[`) }}").contains("nested more than"));
}

#[test]
fn fail_keeps_the_words_of_its_author() {
    let error = render("\n{{ fail `set a name` }}").unwrap_err();
    assert!(error.is_raised());
    assert_eq!(
        error.to_string(),
        "case:2:3 at <fail `set a name`>: set a name"
    );
}

#[test]
fn damaged_templates_give_output_or_a_located_error() {
    let (mut generator, mut random) = (Generator::new(7), fastrand::Rng::with_seed(7));
    let sections = [
        "program",
        "soup",
        "printf case",
        "regex case",
        "date case",
        "url case",
        "semver case",
        "encoding case",
    ];
    for section in sections.into_iter().cycle().take(8000) {
        let mut text: Vec<char> = generator.generate(section).chars().collect();
        let (from, to) = (random.usize(..text.len()), random.usize(..text.len()));
        match random.u8(..4) {
            0 => text.truncate(to),
            1 => text.swap(from, to),
            2 => text[to] = 'é',
            _ => drop(text.remove(to)),
        }
        let source = String::from_iter(text);
        if let Err(error) = render(&source) {
            let line = error.frames().first().map_or(0, |frame| frame.line);
            assert!(
                (1..=source.split('\n').count()).contains(&line),
                "{source}: {error}"
            );
        }
    }
}
