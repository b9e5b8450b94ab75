//! Strings. As in Go, lengths and offsets count bytes.

mod case;
mod layout;

use kitbag_gotmpl::Param::{Any, Int, String};
use kitbag_gotmpl::{Context, Error, Function, List, Map, Result, Value, fmt, types, utf8};
use memchr::memmem;

use crate::cast;
use crate::limits::{MAX_BYTES, bounded};

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("toString", &[Any], |_, a| Ok(cast::string(&a[0])?.into())),
    Function::variadic("quote", &[], Any, |_, a| words(a, quote)),
    Function::variadic("squote", &[], Any, |_, a| words(a, single_quote)),
    Function::variadic("cat", &[], Any, |_, a| words(a, fmt::display)),
    Function::new("contains", &[String, String], contains),
    Function::new("hasPrefix", &[String, String], |_, a| Ok(a[1].as_str()?.starts_with(a[0].as_str()?).into())),
    Function::new("hasSuffix", &[String, String], |_, a| Ok(a[1].as_str()?.ends_with(a[0].as_str()?).into())),
    Function::new("trim", &[String], |_, a| trim(&a[0], char::is_whitespace)),
    Function::new("trimAll", &[String, String], trim_all),
    Function::new("trimall", &[String, String], trim_all),
    Function::new("trimPrefix", &[String, String], |_, a| part(&a[1], a[1].as_str()?.strip_prefix(&**a[0].as_str()?))),
    Function::new("trimSuffix", &[String, String], |_, a| part(&a[1], a[1].as_str()?.strip_suffix(&**a[0].as_str()?))),
    Function::new("trunc", &[Int, String], trunc),
    Function::new("substr", &[Int, Int, String], substr),
    Function::new("repeat", &[Int, String], repeat),
    Function::new("replace", &[String, String, String], replace),
    Function::new("plural", &[String, String, Int], |_, a| Ok(a[usize::from(a[2].as_int()? != 1)].clone())),
    Function::new("join", &[String, Any], |_, a| Ok(cast::strings(&a[1])?.join(&**a[0].as_str()?).into())),
    Function::new("splitList", &[String, String], |_, a| Ok(List::strings(split(&a[0], -1, &a[1])?).into())),
    Function::new("split", &[String, String], |_, a| Ok(numbered(split(&a[0], -1, &a[1])?))),
    Function::new("splitn", &[String, Int, String], |_, a| Ok(numbered(split(&a[0], a[1].as_int()?, &a[2])?))),
    Function::new("indent", &[Int, String], |_, a| layout::indent(b"", a)),
    Function::new("nindent", &[Int, String], |_, a| layout::indent(b"\n", a)),
    Function::new("wrap", &[Int, String], layout::wrap),
    Function::new("wrapWith", &[Int, String, String], layout::wrap_with),
    Function::new("abbrev", &[Int, String], |_, a| layout::abbreviate(0, a[0].as_int()?, &a[1])),
    Function::new("abbrevboth", &[Int, Int, String], |_, a| layout::abbreviate(a[0].as_int()?, a[1].as_int()?, &a[2])),
    Function::new("nospace", &[String], layout::no_space),
    Function::new("initials", &[String], layout::initials),
    Function::new("upper", &[String], |_, a| case::map(&a[0], |_, rune| case::upper(rune))),
    Function::new("lower", &[String], |_, a| case::map(&a[0], |_, rune| case::lower(rune))),
    Function::new("title", &[String], |_, a| case::map(&a[0], case::title)),
    Function::new("untitle", &[String], |_, a| case::map(&a[0], case::untitle)),
    Function::new("swapcase", &[String], |_, a| case::map(&a[0], case::swap)),
    Function::new("camelcase", &[String], |_, a| Ok(case::pascal(&a[0].as_text()?).into())),
    Function::new("snakecase", &[String], |_, a| Ok(case::separate(&a[0].as_text()?, '_').into())),
    Function::new("kebabcase", &[String], |_, a| Ok(case::separate(&a[0].as_text()?, '-').into())),
];

/// A part of a string as a value. The whole, or `None`, shares the original.
fn part(whole: &Value, part: Option<&[u8]>) -> Result<Value> {
    Ok(match part {
        Some(part) if part.len() < whole.as_str()?.len() => part.into(),
        _ => whole.clone(),
    })
}

/// Writes the arguments that are not nil, with spaces between them.
fn words(args: &[Value], write: fn(&mut Vec<u8>, &Value) -> Result<()>) -> Result<Value> {
    let mut out = Vec::new();
    for (index, arg) in args.iter().filter(|arg| !arg.is_nil()).enumerate() {
        if index > 0 {
            out.push(b' ');
        }
        write(&mut out, arg)?;
    }
    Ok(out.into())
}

fn quote(out: &mut Vec<u8>, value: &Value) -> Result<()> {
    fmt::quote(out, &cast::string(value)?);
    Ok(())
}

fn single_quote(out: &mut Vec<u8>, value: &Value) -> Result<()> {
    out.push(b'\'');
    fmt::display(out, value)?;
    out.push(b'\'');
    Ok(())
}

fn contains(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(memmem::find(args[1].as_str()?, args[0].as_str()?)
        .is_some()
        .into())
}

fn trim(value: &Value, unwanted: impl Fn(char) -> bool) -> Result<Value> {
    let mut text: &[u8] = value.as_str()?;
    while let Some((_, len)) = utf8::first(text).filter(|&(rune, _)| unwanted(rune)) {
        text = &text[len..];
    }
    let last = |text: &[u8]| {
        let tail = utf8::runes(&text[text.len().saturating_sub(4)..]).last();
        tail.map(|(rune, bytes)| (rune, bytes.len()))
    };
    while let Some((_, len)) = last(text).filter(|&(rune, _)| unwanted(rune)) {
        text = &text[..text.len() - len];
    }
    part(value, Some(text))
}

fn trim_all(_: &Context, args: &[Value]) -> Result<Value> {
    let unwanted = args[0].as_text()?;
    trim(&args[1], |rune| unwanted.contains(rune))
}

fn trunc(_: &Context, args: &[Value]) -> Result<Value> {
    let (count, text) = (args[0].as_int()?, args[1].as_str()?);
    let kept = count.unsigned_abs().min(text.len() as u64) as usize;
    let start = if count < 0 { text.len() - kept } else { 0 };
    part(&args[1], text.get(start..start + kept))
}

fn substr(_: &Context, args: &[Value]) -> Result<Value> {
    let (start, end, text) = (args[0].as_int()?, args[1].as_int()?, args[2].as_str()?);
    let len = text.len() as i64;
    let (start, end) = match start {
        ..0 => (0, end),
        _ if end < 0 || end > len => (start, len),
        _ => (start, end),
    };
    if ![start, end, len].is_sorted() {
        return Err(Error::new(format_args!(
            "slice bounds out of range [{start}:{end}] with length {len}"
        )));
    }
    Ok(text[start as usize..end as usize].into())
}

fn repeat(_: &Context, args: &[Value]) -> Result<Value> {
    let (count, text) = (i128::from(args[0].as_int()?), args[1].as_str()?);
    bounded(count * text.len().max(1) as i128, MAX_BYTES)?;
    Ok(text.repeat(count as usize).into())
}

fn replace(_: &Context, args: &[Value]) -> Result<Value> {
    let (old, new, text) = (args[0].as_str()?, args[1].as_str()?, args[2].as_str()?);
    if memmem::find(text, old).is_none() {
        return Ok(args[2].clone());
    }
    let mut pieces = split(&args[0], -1, &args[2])?;
    if old.is_empty() {
        pieces.insert(0, b"");
        pieces.push(b"");
    }
    Ok(pieces.join(&**new).into())
}

/// `strings.SplitN`: at most `limit` pieces, or all if that is negative.
fn split<'a>(separator: &Value, limit: i64, text: &'a Value) -> Result<Vec<&'a [u8]>> {
    let (separator, mut rest): (_, &[u8]) = (separator.as_str()?, text.as_str()?);
    let mut pieces = Vec::new();
    if limit == 0 || separator.is_empty() && rest.is_empty() {
        return Ok(pieces);
    }
    while pieces.len() as i64 + 1 != limit {
        let end = match **separator {
            [] => utf8::first(rest)
                .map(|(_, len)| len)
                .filter(|&len| len < rest.len()),
            [byte] => memchr::memchr(byte, rest),
            _ => memmem::find(rest, separator),
        };
        let Some(end) = end else { break };
        pieces.push(&rest[..end]);
        rest = &rest[end + separator.len()..];
    }
    pieces.push(rest);
    Ok(pieces)
}

/// The pieces under the keys `_0`, `_1` and so on.
fn numbered(pieces: Vec<&[u8]>) -> Value {
    let entry = |(index, piece): (usize, &[u8])| (format!("_{index}").into(), piece.into());
    let entries = pieces.into_iter().enumerate().map(entry).collect();
    Map::typed(&types::STRING_MAP, entries).into()
}
