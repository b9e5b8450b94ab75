//! Indenting, wrapping and shortening.

use kitbag_gotmpl::{Context, Result, Value};

use crate::limits::{MAX_BYTES, bounded};

pub(super) fn indent(prefix: &[u8], args: &[Value]) -> Result<Value> {
    let (width, text) = (i128::from(args[0].as_int()?), args[1].as_str()?);
    let lines = 1 + memchr::memchr_iter(b'\n', text).count();
    let padding = bounded(width * lines as i128, MAX_BYTES)?;
    let mut out = Vec::with_capacity(prefix.len() + padding + text.len());
    out.extend_from_slice(prefix);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text)
        .map(|at| at + 1)
        .chain([text.len()])
    {
        out.resize(out.len() + width as usize, b' ');
        out.extend_from_slice(&text[start..end]);
        start = end;
    }
    Ok(out.into())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LongWords {
    Keep,
    Cut,
}

pub(super) fn wrap(_: &Context, args: &[Value]) -> Result<Value> {
    let lines = lines(args[1].as_str()?, args[0].as_int()?, LongWords::Keep);
    Ok(lines.join(&b'\n').into())
}

pub(super) fn wrap_with(_: &Context, args: &[Value]) -> Result<Value> {
    let lines = lines(args[2].as_str()?, args[0].as_int()?, LongWords::Cut);
    let separator: &[u8] = args[1].as_str()?;
    Ok(lines
        .join(if separator.is_empty() {
            b"\n"
        } else {
            separator
        })
        .into())
}

fn lines(mut text: &[u8], width: i64, long_words: LongWords) -> Vec<&[u8]> {
    let width = usize::try_from(width.max(1)).unwrap_or(usize::MAX);
    let mut lines = Vec::new();
    while text.len() > width {
        if text[0] == b' ' {
            text = &text[1..];
            continue;
        }
        let (end, gap) = match memchr::memrchr(b' ', &text[..=width]) {
            Some(space) => (space, 1),
            None if long_words == LongWords::Cut => (width, 0),
            None => match memchr::memchr(b' ', text) {
                Some(space) => (space, 1),
                None => break,
            },
        };
        lines.push(&text[..end]);
        text = &text[end + gap..];
    }
    lines.push(text);
    lines
}

/// At most `width` bytes that show the byte at `offset`, with `...` for what is cut.
pub(super) fn abbreviate(offset: i64, width: i64, value: &Value) -> Result<Value> {
    let text = value.as_str()?;
    if width < 4 || offset > 0 && width < 7 || text.len() as i64 <= width {
        return Ok(value.clone());
    }
    let kept = width as usize - 3;
    let latest = text.len() - kept;
    let start = offset.clamp(0, latest as i64) as usize;
    let pieces: [&[u8]; 3] = match start {
        ..=4 => [b"", &text[..kept], b"..."],
        _ if start == latest => [b"...", &text[start..], b""],
        _ => [b"...", &text[start..start + kept - 3], b"..."],
    };
    Ok(pieces.concat().into())
}

/// `nospace` and `initials` take each byte for a character, which garbles what is not ASCII.
/// Sprig does so, and the output must be the same.
fn as_latin1(text: &[u8]) -> String {
    text.iter().copied().map(char::from).collect()
}

pub(super) fn no_space(_: &Context, args: &[Value]) -> Result<Value> {
    let text = as_latin1(args[0].as_str()?);
    if !text.contains(char::is_whitespace) {
        return Ok(args[0].clone());
    }
    Ok(text.replace(char::is_whitespace, "").into())
}

pub(super) fn initials(_: &Context, args: &[Value]) -> Result<Value> {
    let text = as_latin1(args[0].as_str()?);
    let initials = text
        .split_whitespace()
        .filter_map(|word| word.chars().next());
    Ok(initials.collect::<String>().into())
}
