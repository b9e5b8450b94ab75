//! What may not be shown: characters that upset YAML or a terminal, and the secrets in a URL.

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

/// A URL without its login, query and fragment, even if it is malformed. An SSH user stays.
pub fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let host = authority.rsplit('@').next().unwrap_or(authority);
    let port = host.rsplit(']').next().and_then(|end| end.split_once(':'));
    let is_ssh = scheme.is_empty() || scheme.contains("ssh");
    let start = match rest.split_once('@') {
        Some((user, _)) if is_ssh && !user.contains(':') => 0,
        // What is no port is the start of a password with an unescaped `/`, `?` or `#`.
        Some(_) if port.is_some_and(|(_, port)| port.parse::<u16>().is_err()) => {
            rest.rfind('@').map_or(0, |at| at + 1)
        }
        _ => authority.len() - host.len(),
    };
    let place = rest[start..].split(['?', '#']).next().unwrap_or_default();
    format!("{scheme}{place}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_shown_without_their_secrets() {
        for (url, expected) in [
            (
                "https://u:p@a.test:8/x@1.tgz?t=s@s#s",
                "https://a.test:8/x@1.tgz",
            ),
            ("https://token@[::1]:80/x", "https://[::1]:80/x"),
            ("https://u:p@s@a.test", "https://a.test"),
            ("https://u:p/s?s@a.test/x?s", "https://a.test/x"),
            ("u:p@a.test/x", "a.test/x"),
            ("ssh://git:p@a.test/x", "ssh://a.test/x"),
            ("ssh://git@a.test/x", "ssh://git@a.test/x"),
            ("git@a.test:team/x.git", "git@a.test:team/x.git"),
        ] {
            assert_eq!(without_secrets(url), expected);
        }
    }
}
