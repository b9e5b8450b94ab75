//! The `--set` flags. Each line of the input is one flag: a letter that chooses it, and its text.
//!
//! `--set-file` is left out, because it would read whatever file the input names.

#![no_main]

use libfuzzer_sys::Corpus;
use serde_json::{Value, json};

use kitbag_values::{Config, Flag};

libfuzzer_sys::fuzz_target!(|input: &str| -> Corpus {
    if makes_long_list(input) {
        return Corpus::Reject;
    }
    let mut config = Config::default();
    for (letter, text) in input.lines().filter_map(|line| line.split_at_checked(1)) {
        let flag = match letter {
            "j" => Flag::Json,
            "s" => Flag::String,
            "l" => Flag::Literal,
            _ => Flag::Typed,
        };
        if config.assign(flag, text).is_ok() {
            repeating_changes_nothing(&config, flag, text);
        }
    }
    survives_the_api(config);
    if let Some((key, value)) = input.split_once('=').filter(|(key, _)| !key.is_empty()) {
        escaped_text_stays_text(key, value);
    }
    Corpus::Keep
});

/// An index fills its list with nulls, as in Helm, which is slow and shows nothing new.
fn makes_long_list(input: &str) -> bool {
    let input = input.replace('\\', "");
    (input.split(['[', ']'])).any(|index| matches!(index.parse(), Ok(300..=65_536)))
}

/// The flag may be refused the second time, as `a.b=1,a=2` is.
fn repeating_changes_nothing(config: &Config, flag: Flag, text: &str) {
    let Some(once) = parse(&config.to_json()) else {
        return;
    };
    let mut again = Config::from_parts(once.clone(), &[]);
    if again.assign(flag, text).is_ok() {
        assert_eq!(again.into_parts().0, once);
    }
}

/// `kitbag install` sends the parts, and the plugin must get what a local render gives it.
fn survives_the_api(config: Config) {
    let json = config.to_json();
    let (values, integers) = config.into_parts();
    assert!(parse(&json).is_none_or(|parsed| parsed == values), "{json}");
    assert!((integers.iter()).all(|pointer| values.pointer(pointer).is_some_and(Value::is_i64)));
    assert_eq!(Config::from_parts(values, &integers).to_json(), json);
}

fn escaped_text_stays_text(key: &str, value: &str) {
    let escaped = |text: &str| String::from_iter(text.chars().flat_map(|c| ['\\', c]));
    let assigned = |flag, text: String| {
        let mut config = Config::default();
        config.assign(flag, &text).unwrap();
        config.into_parts().0
    };
    let text = format!("{}={}", escaped(key), escaped(value));
    assert_eq!(assigned(Flag::String, text), json!({key: value}));
    assert_eq!(
        assigned(Flag::Literal, format!("a={value}")),
        json!({"a": value})
    );
}

/// `None` only for what is deeper than serde_json reads.
fn parse(json: &str) -> Option<Value> {
    match serde_json::from_str(json) {
        Err(error) if error.to_string().starts_with("recursion limit") => None,
        parsed => Some(parsed.unwrap()),
    }
}
