//! `html`, `js` and `urlquery`.

use crate::{Result, Value, fmt, utf8};

/// Prints the arguments as `print` would, and escapes each rune of that.
pub(super) fn joined(args: &[Value], escape: fn(char, &[u8]) -> Option<String>) -> Result<Value> {
    let shown = |arg: &Value| arg.concrete().cloned().unwrap_or("<no value>".into());
    let text = fmt::sprint(&args.iter().map(shown).collect::<Vec<_>>())?;
    let mut out = Vec::with_capacity(text.len());
    for (rune, bytes) in utf8::runes(&text) {
        let escaped = escape(rune, bytes);
        out.extend_from_slice(escaped.as_ref().map_or(bytes, String::as_bytes));
    }
    Ok(out.into())
}

pub(super) fn html(rune: char, _: &[u8]) -> Option<String> {
    let escaped = match rune {
        '\0' => "\u{fffd}",
        '"' => "&#34;",
        '\'' => "&#39;",
        '&' => "&amp;",
        '<' => "&lt;",
        '>' => "&gt;",
        _ => return None,
    };
    Some(escaped.into())
}

pub(super) fn js(rune: char, _: &[u8]) -> Option<String> {
    if matches!(rune, '\\' | '\'' | '"') {
        return Some(format!("\\{rune}"));
    }
    let special = matches!(rune, '<' | '>' | '&' | '=') || !utf8::is_print(rune) && rune != '\x7f';
    special.then(|| format!("\\u{:04X}", u32::from(rune)))
}

pub(super) fn query(rune: char, bytes: &[u8]) -> Option<String> {
    match rune {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '-' | '_' | '.' | '~' => None,
        ' ' => Some("+".into()),
        _ => Some(bytes.iter().map(|byte| format!("%{byte:02X}")).collect()),
    }
}
