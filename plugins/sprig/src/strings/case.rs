//! Letter case, and the styles of identifiers.

use kitbag_gotmpl::{Result, Value, utf8};

/// Changes each rune, given the one before it. A space stands before the first.
pub(super) fn map(value: &Value, change: fn(char, char) -> char) -> Result<Value> {
    let text = value.as_str()?;
    let (mut out, mut previous) = (Vec::with_capacity(text.len()), ' ');
    for (rune, _) in utf8::runes(text) {
        utf8::push(&mut out, change(previous, rune));
        previous = rune;
    }
    Ok(out.into())
}

/// Go maps one rune to one, so `ß` stays.
pub(super) fn upper(rune: char) -> char {
    let mut mapped = rune.to_uppercase();
    mapped.next().filter(|_| mapped.len() == 0).unwrap_or(rune)
}

pub(super) fn lower(rune: char) -> char {
    rune.to_lowercase().next().unwrap_or(rune)
}

pub(super) fn title(previous: char, rune: char) -> char {
    let in_word = match previous {
        '\0'..='\x7f' => previous.is_ascii_alphanumeric() || previous == '_',
        _ => !previous.is_whitespace(),
    };
    if in_word { rune } else { upper(rune) }
}

pub(super) fn untitle(previous: char, rune: char) -> char {
    if previous.is_whitespace() {
        lower(rune)
    } else {
        rune
    }
}

pub(super) fn swap(_: char, rune: char) -> char {
    if rune.is_uppercase() {
        lower(rune)
    } else {
        upper(rune)
    }
}

fn is_connector(rune: char) -> bool {
    rune == '-' || rune == '_' || rune.is_whitespace()
}

/// `http_server` to `HttpServer`. Only the last connector between two words is dropped.
pub(super) fn pascal(text: &str) -> String {
    let words = text.trim_start_matches(is_connector);
    let mut out = text[..text.len() - words.len()].to_owned();
    if words.is_empty() {
        // Sprig doubles the last of nothing but connectors.
        out.extend(text.chars().last());
    }
    let (mut previous, mut in_capitals) = (None, false);
    for rune in words.chars() {
        if !is_connector(rune) && previous.is_none_or(is_connector) {
            if previous.is_some() {
                out.pop();
            }
            in_capitals = rune.is_uppercase();
            out.push(upper(rune));
        } else {
            in_capitals &= rune.is_uppercase();
            out.push(if in_capitals { lower(rune) } else { rune });
        }
        previous = Some(rune);
    }
    out
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Connector,
    Punctuation,
    Upper,
    Lower,
    Number,
    Other,
}

fn class(rune: char) -> Class {
    let is_han = matches!(rune, '\u{3400}'..='\u{4d85}' | '\u{4e00}'..='\u{9fcc}' | '\u{20000}'..='\u{2b81d}');
    match rune {
        _ if is_connector(rune) => Class::Connector,
        '$' | '+' | '<' | '=' | '>' | '^' | '`' | '|' | '~' => Class::Other,
        _ if rune.is_ascii_punctuation() => Class::Punctuation,
        _ if rune.is_uppercase() => Class::Upper,
        _ if rune.is_numeric() => Class::Number,
        _ if rune.is_alphabetic() && !is_han => Class::Lower,
        _ => Class::Other,
    }
}

/// Runs of one class. A capital goes with the small letters after it: `HTTP`, `Status`.
fn words(mut runes: &[char]) -> Vec<(Class, &[char])> {
    let mut words = Vec::new();
    while let Some(&first) = runes.first() {
        let kind = class(first);
        let run = |from: usize, kind: Class| {
            let continues = |&&rune: &&char| {
                class(rune) == kind || kind == Class::Punctuation && matches!(rune, '-' | '_')
            };
            from + runes[from..].iter().take_while(continues).count()
        };
        let len = match (kind, run(0, kind)) {
            (Class::Upper, 1) => run(1, Class::Lower),
            (Class::Upper, len) if runes.get(len).map(|&c| class(c)) == Some(Class::Lower) => {
                len - 1
            }
            (_, len) => len,
        };
        words.push((kind, &runes[..len]));
        runes = &runes[len..];
    }
    words
}

/// `HTTPServer` to `http_server`. A number starts a word if small letters follow it, as in
/// `http_2xx`, and otherwise ends one, as in `bld4_floor`.
pub(super) fn separate(text: &str, connector: char) -> String {
    let runes: Vec<char> = text.chars().collect();
    let words = words(&runes);
    let mut out = String::new();
    let (mut previous, mut after_number) = (Class::Connector, false);
    for (index, &(kind, word)) in words.iter().enumerate() {
        let next = words.get(index + 1).map(|word| word.0);
        let starts_word = match (previous, kind) {
            (Class::Connector | Class::Punctuation, _)
            | (_, Class::Connector | Class::Punctuation) => false,
            (_, Class::Lower | Class::Number) if after_number => false,
            (_, Class::Number) => next == Some(Class::Lower),
            _ => true,
        };
        if starts_word {
            out.push(connector);
        }
        out.extend(word.iter().map(|&rune| match kind {
            Class::Connector => connector,
            _ => lower(rune),
        }));
        after_number = kind == Class::Number || after_number && kind == Class::Lower;
        previous = kind;
    }
    out
}
