//! Tables of templates and what Helm makes of them.
//!
//! A line of golden/*.txt is `TEMPLATE ==> "OUTPUT"` or `TEMPLATE ==> error`, with `␤` for a new
//! line in the template. To add a case, write the template alone and run with `KITBAG_BLESS=1`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::{oracle, render, show};

const ARROW: &str = " ==> ";

type Outcomes = Vec<Option<Vec<u8>>>;

fn tables() -> Vec<(PathBuf, String)> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/helm/golden");
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn is_case(line: &&str) -> bool {
    !line.is_empty() && !line.starts_with('#')
}

fn template(line: &str) -> &str {
    line.split_once(ARROW)
        .map_or(line, |(template, _)| template)
}

fn sources(table: &str) -> Vec<String> {
    let cases = table.lines().filter(is_case);
    cases
        .map(|line| template(line).replace('␤', "\n"))
        .collect()
}

/// The table with these outcomes in place of its own.
fn filled(table: &str, outcomes: Outcomes) -> String {
    let mut outcomes = outcomes.into_iter();
    let lines = table.lines().map(|line| match is_case(&line) {
        true => format!(
            "{}{ARROW}{}\n",
            template(line),
            show(outcomes.next().unwrap().as_deref())
        ),
        false => format!("{line}\n"),
    });
    lines.collect()
}

fn assert_tables_hold(outcomes: fn(&[String]) -> Outcomes) {
    let mut report = String::new();
    for (_, table) in tables() {
        let actual = filled(&table, outcomes(&sources(&table)));
        for (wanted, got) in table.lines().zip(actual.lines()).filter(|(a, b)| a != b) {
            report += &format!("{wanted}\n  got {}\n", &got[template(got).len()..]);
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn engine_gives_the_golden_values() {
    assert_tables_hold(|sources| sources.iter().map(|source| render(source).ok()).collect());
}

#[test]
fn helm_gives_the_golden_values() {
    if env::var_os("KITBAG_BLESS").is_some() {
        for (path, table) in tables() {
            fs::write(path, filled(&table, oracle::ask(&sources(&table)))).unwrap();
        }
    }
    assert_tables_hold(oracle::ask);
}

#[test]
fn every_function_has_a_golden_case() {
    let text: String = tables()
        .iter()
        .flat_map(|(_, table)| sources(table))
        .collect();
    let words: Vec<_> = text
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .collect();
    let names = kitbag_sprig::functions().map(|function| function.name());
    // `helm lint` lets `fail` pass, and those that make RSA keys are tested in `secrets`.
    let elsewhere = ["fail", "genCA", "genSelfSignedCert", "genSignedCert"];
    let missing: Vec<_> = names
        .filter(|name| !words.contains(name) && !elsewhere.contains(name))
        .collect();
    assert_eq!(missing, [""; 0]);
}
