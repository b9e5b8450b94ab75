//! Go's `path`. The `os` variants are those of a Unix.

use kitbag_gotmpl::Param::String;
use kitbag_gotmpl::{Context, Function, Result, Value};

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("base", &[String], base),
    Function::new("osBase", &[String], base),
    Function::new("dir", &[String], dir),
    Function::new("osDir", &[String], dir),
    Function::new("clean", &[String], clean),
    Function::new("osClean", &[String], clean),
    Function::new("ext", &[String], ext),
    Function::new("osExt", &[String], ext),
    Function::new("isAbs", &[String], is_abs),
    Function::new("osIsAbs", &[String], is_abs),
];

fn is_slash(byte: &u8) -> bool {
    *byte == b'/'
}

/// The directory with its last slash, and the name.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.iter().rposition(is_slash).map_or(0, |at| at + 1))
}

fn base(_: &Context, args: &[Value]) -> Result<Value> {
    let path = args[0].as_str()?;
    let name = path.rsplit(is_slash).find(|name| !name.is_empty());
    Ok(name
        .unwrap_or(if path.is_empty() { b"." } else { b"/" })
        .into())
}

fn dir(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(cleaned(split(args[0].as_str()?).0))
}

fn clean(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(cleaned(args[0].as_str()?))
}

fn ext(_: &Context, args: &[Value]) -> Result<Value> {
    let (_, name) = split(args[0].as_str()?);
    let dot = name.iter().rposition(|&byte| byte == b'.');
    Ok(name[dot.unwrap_or(name.len())..].into())
}

fn is_abs(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(args[0].as_str()?.starts_with(b"/").into())
}

fn cleaned(path: &[u8]) -> Value {
    let rooted = path.starts_with(b"/");
    let mut names: Vec<&[u8]> = Vec::new();
    for name in path.split(is_slash) {
        match name {
            b"" | b"." => {}
            b".." if rooted || names.last().is_some_and(|last| last != b"..") => {
                names.pop();
            }
            _ => names.push(name),
        }
    }
    match (rooted, names.join(&b'/')) {
        (true, path) => [b"/", &path[..]].concat().into(),
        (false, path) if path.is_empty() => ".".into(),
        (false, path) => path.into(),
    }
}
