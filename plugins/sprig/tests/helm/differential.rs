//! Generated templates must give the same output as in Helm, or fail in both.
//!
//! `KITBAG_SEED` and `KITBAG_CASES` make a wider search than the quick one that is the default.

use std::env;

use crate::generate::Generator;
use crate::{oracle, render, show};

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn assert_same_as_helm(section: &str) {
    let mut generator = Generator::new(setting("KITBAG_SEED", 1));
    let cases = 0..setting("KITBAG_CASES", 400);
    let sources: Vec<_> = cases.map(|_| generator.generate(section)).collect();
    let outcomes = oracle::ask(&sources);
    let rendered = outcomes.iter().flatten().count();
    assert!(
        rendered > sources.len() / 10,
        "only {rendered} cases render"
    );

    let mut report = String::new();
    for (source, helm) in sources.iter().zip(outcomes) {
        let ours = render(source);
        if ours.as_ref().ok() != helm.as_ref() {
            let ours = ours.map_or_else(|error| error.to_string(), |out| show(Some(&out)));
            report += &format!(
                "{source}\n  helm: {}\n  ours: {ours}\n",
                show(helm.as_deref())
            );
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn programs_render_as_in_helm() {
    assert_same_as_helm("program");
}

#[test]
fn odd_syntax_parses_as_in_helm() {
    assert_same_as_helm("soup");
}

#[test]
fn functions_answer_as_in_helm() {
    assert_same_as_helm("function case");
}

#[test]
fn formats_print_as_in_helm() {
    assert_same_as_helm("printf case");
}

#[test]
fn merges_change_maps_as_in_helm() {
    assert_same_as_helm("merge case");
}

#[test]
fn words_change_case_as_in_helm() {
    assert_same_as_helm("word case");
}

#[test]
fn versions_compare_as_in_helm() {
    assert_same_as_helm("semver case");
}

#[test]
fn patterns_match_as_in_helm() {
    assert_same_as_helm("regex case");
}

#[test]
fn dates_read_and_print_as_in_helm() {
    assert_same_as_helm("date case");
}

#[test]
fn urls_split_and_join_as_in_helm() {
    assert_same_as_helm("url case");
}

#[test]
fn encodings_decode_as_in_helm() {
    assert_same_as_helm("encoding case");
}
