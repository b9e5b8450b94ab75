//! Go's regular expressions, which `translate` rewrites for a small engine that compiles quickly.

mod translate;

use std::cell::RefCell;
use std::rc::Rc;

use kitbag_gotmpl::Param::{self, Int};
use kitbag_gotmpl::{Context, Error, Function, List, Result, Value, types};
use regex_lite::{Captures, NoExpand, Regex, RegexBuilder};
use rustc_hash::FxHashMap;

const TEXT: Param = Param::String;

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("regexMatch", &[TEXT, TEXT], |cx, a| matches(cx, a).or(Ok(false.into()))),
    Function::new("mustRegexMatch", &[TEXT, TEXT], matches),
    Function::new("regexFind", &[TEXT, TEXT], find),
    Function::new("mustRegexFind", &[TEXT, TEXT], find),
    Function::new("regexFindAll", &[TEXT, TEXT, Int], find_all),
    Function::new("mustRegexFindAll", &[TEXT, TEXT, Int], find_all),
    Function::new("regexReplaceAll", &[TEXT, TEXT, TEXT], replace),
    Function::new("mustRegexReplaceAll", &[TEXT, TEXT, TEXT], replace),
    Function::new("regexReplaceAllLiteral", &[TEXT, TEXT, TEXT], replace_literally),
    Function::new("mustRegexReplaceAllLiteral", &[TEXT, TEXT, TEXT], replace_literally),
    Function::new("regexSplit", &[TEXT, TEXT, Int], split),
    Function::new("mustRegexSplit", &[TEXT, TEXT, Int], split),
    Function::new("regexQuoteMeta", &[TEXT], quote_meta),
];

/// How many compiled patterns are kept.
const CACHED: usize = 256;

struct Pattern {
    regex: Regex,
    /// The names of the groups, from the first on; empty for one without.
    names: Vec<String>,
}

/// Whether `text` holds a match of a pattern in Go's syntax.
pub fn is_match(pattern: &str, text: &str) -> Result<bool> {
    Ok(compile(pattern)?.regex.is_match(text))
}

fn compile(pattern: &str) -> Result<Rc<Pattern>> {
    thread_local! {
        static CACHE: RefCell<FxHashMap<String, Rc<Pattern>>> = RefCell::default();
    }
    if let Some(compiled) = CACHE.with_borrow(|cache| cache.get(pattern).cloned()) {
        return Ok(compiled);
    }
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::new(format_args!("error parsing regexp {pattern:?}: {cause}"))
    };
    let (translated, names) = translate::translate(pattern).map_err(|cause| invalid(&cause))?;
    let regex = RegexBuilder::new(&translated).nest_limit(250).build();
    let regex = regex.map_err(|cause| invalid(&cause))?;
    let compiled = Rc::new(Pattern { regex, names });
    CACHE.with_borrow_mut(|cache| {
        if cache.len() == CACHED {
            cache.clear();
        }
        cache.insert(pattern.to_owned(), compiled.clone());
    });
    Ok(compiled)
}

/// A negative limit is none.
fn limit(value: &Value) -> Result<usize> {
    Ok(value.as_int()?.try_into().unwrap_or(usize::MAX))
}

fn matches(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(is_match(&args[0].as_text()?, &args[1].as_text()?)?.into())
}

fn find(_: &Context, args: &[Value]) -> Result<Value> {
    let (pattern, text) = (compile(&args[0].as_text()?)?, args[1].as_text()?);
    Ok(pattern.regex.find(&text).map_or("", |m| m.as_str()).into())
}

fn find_all(_: &Context, args: &[Value]) -> Result<Value> {
    let (pattern, text) = (compile(&args[0].as_text()?)?, args[1].as_text()?);
    let found = pattern.regex.find_iter(&text).take(limit(&args[2])?);
    let list = List::strings(found.map(|m| m.as_str()));
    Ok(if list.is_empty() {
        List::nil(&types::STRINGS)
    } else {
        list
    }
    .into())
}

fn replace_literally(_: &Context, args: &[Value]) -> Result<Value> {
    let (pattern, text) = (compile(&args[0].as_text()?)?, args[1].as_text()?);
    let replaced = pattern
        .regex
        .replace_all(&text, NoExpand(&args[2].as_text()?));
    Ok((*replaced).into())
}

fn replace(context: &Context, args: &[Value]) -> Result<Value> {
    let template = args[2].as_text()?;
    if !template.contains('$') {
        return replace_literally(context, args);
    }
    let (pattern, text) = (compile(&args[0].as_text()?)?, args[1].as_text()?);
    let expand = |captures: &Captures| pattern.expand(&template, captures);
    Ok((*pattern.regex.replace_all(&text, expand)).into())
}

impl Pattern {
    /// Fills in `$1`, `${1}` and `$name`. A name is as long as it can be, so `$1x` is not `${1}x`.
    fn expand(&self, mut template: &str, captures: &Captures) -> String {
        let mut out = String::new();
        while let Some((before, after)) = template.split_once('$') {
            out.push_str(before);
            template = match reference(after) {
                Some((name, rest)) => {
                    out.push_str(self.group(name, captures).unwrap_or(""));
                    rest
                }
                None => {
                    out.push('$');
                    after.strip_prefix('$').unwrap_or(after)
                }
            };
        }
        out + template
    }

    fn group<'t>(&self, name: &str, captures: &Captures<'t>) -> Option<&'t str> {
        let found = match name.parse() {
            Ok(number) if name == "0" || !name.starts_with('0') => captures.get(number),
            _ => {
                let named = (1..).zip(&self.names).filter(|(_, own)| *own == name);
                named.filter_map(|(number, _)| captures.get(number)).next()
            }
        };
        found.map(|found| found.as_str())
    }
}

/// The `name` or `{name}` at the start of the text, and what follows it.
fn reference(text: &str) -> Option<(&str, &str)> {
    let braced = text.strip_prefix('{');
    let inner = braced.unwrap_or(text);
    let rest = inner.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    let name = &inner[..inner.len() - rest.len()];
    let rest = if braced.is_some() {
        rest.strip_prefix('}')?
    } else {
        rest
    };
    (!name.is_empty()).then_some((name, rest))
}

fn split(_: &Context, args: &[Value]) -> Result<Value> {
    let (source, text, limit) = (args[0].as_text()?, args[1].as_text()?, limit(&args[2])?);
    let pattern = compile(&source)?;
    if limit == 0 {
        return Ok(List::nil(&types::STRINGS).into());
    }
    let (mut pieces, mut start, mut end) = (Vec::new(), 0, 0);
    for found in pattern.regex.find_iter(&text).take(limit) {
        if pieces.len() + 1 == limit {
            break;
        }
        end = found.start();
        if found.end() > 0 {
            pieces.push(&text[start..end]);
        }
        start = found.end();
    }
    if end < text.len() || text.is_empty() && !source.is_empty() {
        pieces.push(&text[start..]);
    }
    Ok(List::strings(pieces).into())
}

fn quote_meta(_: &Context, args: &[Value]) -> Result<Value> {
    let mut out = Vec::new();
    for byte in args[0].as_str()?.iter() {
        if br"\.+*?()|[]{}^$".contains(byte) {
            out.push(b'\\');
        }
        out.push(*byte);
    }
    Ok(out.into())
}
