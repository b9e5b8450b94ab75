//! Escapes the characters that would upset a YAML reader or a terminal.
//!
//! This is hand-written because serde_json leaves every character above U+001F unescaped.

/// Whether a character may stand as it is, in YAML and on a terminal. Line breaks and tabs may not.
pub fn is_printable(character: char) -> bool {
    let special = matches!(
        character,
        '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
    );
    !character.is_control() && !special
}

/// The same JSON, with escapes for the control characters that it lets stand in a string.
pub fn printable_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    let mut start = 0;
    for (at, found) in json.match_indices(|c| c > '~' && !is_printable(c)) {
        shown += &json[start..at];
        shown.extend(found.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
        start = at + found.len();
    }
    shown + &json[start..]
}
