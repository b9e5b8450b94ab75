//! What the writer writes reads back as the same value.

use fastrand::Rng;
use serde_json::{Value, json};

fn convert(json: &str) -> String {
    let mut yaml = Vec::new();
    kitbag_yaml::write(json, &mut yaml).unwrap();
    String::from_utf8(yaml).unwrap()
}

fn read_back(json: &str) -> Value {
    kitbag_yaml::parse(&convert(json))
        .unwrap()
        .root()
        .to_value()
}

/// A short string of the characters that mean something to YAML.
fn text(random: &mut Rng) -> String {
    let awkward: Vec<_> = " \n\n\t\r:#-.\"'\\{[,&*!|>?~_/+0018aeEnoxyGm\u{85}é"
        .chars()
        .collect();
    (0..random.usize(..6))
        .map(|_| random.choice(&awkward).unwrap())
        .collect()
}

/// A value that is nested at most `depth` deep.
fn value(random: &mut Rng, depth: usize) -> Value {
    let children = 0..random.usize(..5);
    match random.usize(..if depth == 0 { 10 } else { 30 }) {
        0 => random
            .choice([None, Some(false), Some(true)])
            .unwrap()
            .into(),
        1 => random.i64(..).into(),
        2..10 => text(random).into(),
        10..20 => children.map(|_| value(random, depth - 1)).collect(),
        _ => children
            .map(|_| (text(random), value(random, depth - 1)))
            .collect(),
    }
}

#[test]
fn any_object_reads_back_the_same() {
    let mut random = Rng::with_seed(1);
    for _ in 0..2000 {
        let object = json!({"a": value(&mut random, 4)});
        assert_eq!(read_back(&object.to_string()), object);
        assert_eq!(read_back(&format!("{object:#}")), object);
    }
}

#[test]
fn numbers_keep_their_digits() {
    let json = r#"{"a":1.50,"b":0.12345678901234567890123,"c":1e9}"#;
    assert_eq!(
        convert(json),
        "a: 1.50\nb: 0.12345678901234567890123\nc: 1.0e+9\n"
    );
}

#[test]
fn deep_nesting_costs_neither_stack_nor_indentation() {
    let nested = |depth| format!("{}[\"x\",1]{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    assert_eq!(read_back(&nested(200)).to_string(), nested(200));
    let json = nested(100_000);
    assert!(convert(&json).len() < 2 * json.len());
}
