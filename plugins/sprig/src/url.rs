//! `urlParse` and `urlJoin`, by the rules of Go's `net/url`, which normalises nothing.

use kitbag_gotmpl::{Context, Error, Function, Map, Param, Result, Str, Value};

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("urlParse", &[Param::String], parse),
    Function::new("urlJoin", &[Param::Map], join),
];

/// The punctuation that each part may hold unescaped, beside `-_.~`.
const IN_HOST: &[u8] = b"!$&'()*+,;=:[]<>\"";
const IN_USER: &[u8] = b"$&+,;=";
const IN_PATH: &[u8] = b"$&+,/:;=@";
const IN_FRAGMENT: &[u8] = b"$&+,/:;=?@!()*";

/// The text may hold a password, so only the cause is told.
fn invalid(cause: &str) -> Error {
    Error::new(format_args!("unable to parse url: {cause}"))
}

fn is_plain(byte: u8, allowed: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || allowed.contains(&byte)
}

fn escape(text: &[u8], allowed: &[u8]) -> String {
    let escape = |&byte: &u8| match is_plain(byte, allowed) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.iter().map(escape).collect()
}

fn unescape(text: &str) -> Result<Vec<u8>> {
    let mut pieces = text.split('%').map(str::as_bytes);
    let mut out = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let byte = piece.get(..2).and_then(|digits| hex::decode(digits).ok());
        out.extend(byte.ok_or_else(|| invalid("invalid URL escape"))?);
        out.extend_from_slice(&piece[2..]);
    }
    Ok(out)
}

fn parse(_: &Context, args: &[Value]) -> Result<Value> {
    let text = args[0].as_text()?;
    let (text, fragment) = text.split_once('#').unwrap_or((&text, ""));
    if text.contains(|c: char| c.is_ascii_control()) {
        return Err(invalid("invalid control character in URL"));
    }
    let (scheme, rest) = split_scheme(text)?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (opaque, authority, path) = match rest.strip_prefix("//") {
        Some(rest) if !scheme.is_empty() || !rest.starts_with('/') => {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            ("", authority, path)
        }
        _ if !scheme.is_empty() && !rest.starts_with('/') => (rest, "", ""),
        _ if rest
            .split('/')
            .next()
            .is_some_and(|first| first.contains(':')) =>
        {
            return Err(invalid("first path segment in URL cannot contain colon"));
        }
        _ => ("", "", rest),
    };
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let scheme = scheme.to_ascii_lowercase();
    let parts: [(_, Value); 8] = [
        ("hostname", unescape(hostname(&scheme, host)?)?.into()),
        ("scheme", scheme.into()),
        ("host", unescape(host)?.into()),
        ("path", unescape(path)?.into()),
        ("query", query.into()),
        ("opaque", opaque.into()),
        ("fragment", unescape(fragment)?.into()),
        ("userinfo", userinfo(user)?.into()),
    ];
    Ok(Map::from_iter(parts).into())
}

fn split_scheme(text: &str) -> Result<(&str, &str)> {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(&b))
    };
    match text.split_once(':') {
        Some(("", _)) => Err(invalid("missing protocol scheme")),
        Some((scheme, rest)) if is_scheme(scheme) => Ok((scheme, rest)),
        _ => Ok(("", text)),
    }
}

/// Checks a host, and gives it without its port and brackets.
fn hostname<'a>(scheme: &str, host: &'a str) -> Result<&'a str> {
    let (name, port) = match host.strip_prefix('[') {
        Some(rest) => {
            let (name, port) = rest
                .rsplit_once(']')
                .ok_or_else(|| invalid("missing ']' in host"))?;
            let address = name.split_once("%25").map_or(name, |(address, _)| address);
            address
                .parse::<std::net::Ipv6Addr>()
                .map_err(|_| invalid("invalid IPv6 host"))?;
            (name, port)
        }
        None if host.contains('[') => return Err(invalid("invalid IP-literal")),
        // Other schemes may list several hosts, as `mongodb://a:1,b:2` does.
        None if matches!(scheme, "http" | "https") => {
            host.split_at(host.find(':').unwrap_or(host.len()))
        }
        None => host.split_at(host.rfind(':').unwrap_or(host.len())),
    };
    if !matches!(port.trim_end_matches(|c: char| c.is_ascii_digit()), ":") && !port.is_empty() {
        return Err(invalid("invalid port after host"));
    }
    let escapes_ascii = |piece: &str| piece < "8" && !piece.starts_with("25");
    if name.split('%').skip(1).any(escapes_ascii) {
        return Err(invalid("invalid URL escape"));
    }
    if !name
        .bytes()
        .all(|b| !b.is_ascii() || b == b'%' || is_plain(b, IN_HOST))
    {
        return Err(invalid("invalid character in host name"));
    }
    Ok(name)
}

/// The user and password, escaped afresh.
fn userinfo(text: &str) -> Result<String> {
    if !text.bytes().all(|byte| is_plain(byte, b":!$&'()*+,;=%@")) {
        return Err(invalid("invalid userinfo"));
    }
    let parts = text
        .splitn(2, ':')
        .map(|part| Ok(escape(&unescape(part)?, IN_USER)));
    Ok(parts.collect::<Result<Vec<_>>>()?.join(":"))
}

fn join(_: &Context, args: &[Value]) -> Result<Value> {
    let parts = args[0].as_map()?;
    let part = |key: &str| {
        parts
            .get(key)
            .map_or(Ok(Str::default()), |v| v.as_str().cloned())
    };
    let (scheme, opaque, query) = (part("scheme")?, part("opaque")?, part("query")?);
    let host = escape(&part("host")?, IN_HOST);
    let path = part("path")?;
    let path = if *path == *b"*" {
        "*".into()
    } else {
        escape(&path, IN_PATH)
    };
    let user = userinfo(&part("userinfo")?.text())?;
    let fragment = escape(&part("fragment")?, IN_FRAGMENT);

    let marked = |before: &str, text: &str, after: &str| match text {
        "" => String::new(),
        _ => [before, text, after].concat(),
    };
    let mut url = marked("", &scheme.text(), ":");
    if opaque.is_empty() {
        let authority = marked("", &user, "@") + &host;
        if !authority.is_empty() || !scheme.is_empty() && !path.is_empty() {
            url = url + "//" + &authority;
        }
        if !host.is_empty() && !path.is_empty() && !path.starts_with('/') {
            url.push('/');
        }
        if url.is_empty()
            && path
                .split('/')
                .next()
                .is_some_and(|first| first.contains(':'))
        {
            url.push_str("./");
        }
        url += &path;
    }
    let rest = [
        &*opaque.text(),
        &marked("?", &query.text(), ""),
        &marked("#", &fragment, ""),
    ]
    .concat();
    Ok((url + &rest).into())
}
