//! Removes credentials from URLs, so that messages can show them.

use std::net::Ipv4Addr;

/// A URL without its credentials, query and fragment, even if it is malformed. An SSH user stays.
pub fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let host = authority.rsplit('@').next().unwrap_or(authority);
    let port = host.rsplit(']').next().and_then(|end| end.split_once(':'));
    let is_ssh = scheme.is_empty() || scheme.contains("ssh");
    let start = match rest.split_once('@') {
        Some((user, _)) if is_ssh && !user.contains(':') => 0,
        // An invalid port is the start of a password with an unescaped `/`, `?` or `#`.
        Some(_) if port.is_some_and(|(_, port)| port.parse::<u16>().is_err()) => {
            let mut starts = rest.rmatch_indices('@').map(|(at, _)| at + 1);
            let has_path = |start: &usize| host_at(&rest[*start..]).is_some_and(|(_, path)| path);
            (starts.clone().find(has_path).or_else(|| starts.next())).unwrap_or(0)
        }
        _ => late_host(rest, authority, host).unwrap_or(authority.len() - host.len()),
    };
    let place = rest[start..].split(['?', '#']).next().unwrap_or_default();
    format!("{scheme}{place}")
}

/// Where the host starts, if what parses as `host` is more likely part of credentials with an
/// unescaped `/`, `?` or `#`. Paths hold `@` too, as in `/shop@1.2.0/` and `/@scope/`.
fn late_host(rest: &str, authority: &str, host: &str) -> Option<usize> {
    let is_usual = host.contains(['.', '[']) || host.split(':').next() == Some("localhost");
    let has_colon = authority.contains(':');
    // An `@` in a query is the query's own, unless there is no path and no usual host before it.
    let from = authority.len() + usize::from(!is_usual);
    let end = (rest.get(from..)?.find(['?', '#'])).map_or(rest.len(), |end| from + end);
    let ends_credentials = |at: &usize| {
        host_at(&rest[at + 1..]).is_some_and(|(name, has_path)| {
            let has_dot = name.contains('.');
            if is_usual {
                has_colon && has_dot && has_path
            } else {
                (has_colon || has_path) && (has_dot || !rest[..*at].ends_with('/'))
            }
        })
    };
    let at_signs = rest[..end].rmatch_indices('@').map(|(at, _)| at);
    let at = at_signs
        .filter(|at| *at > authority.len())
        .find(ends_credentials)?;
    Some(at + 1)
}

/// Returns the host name that the text starts with, and whether a path follows it. A name that
/// looks like a version is not a host.
fn host_at(text: &str) -> Option<(&str, bool)> {
    let (host, after) = text.split_at(text.find(['/', '?', '#']).unwrap_or(text.len()));
    let name = host.split(':').next()?;
    let is_version = (name.trim_start_matches('v')).starts_with(|c: char| c.is_ascii_digit());
    let is_name = !name.is_empty() && !is_version && !name.contains(['@', '&', '=']);
    (is_name || name.parse::<Ipv4Addr>().is_ok()).then_some((name, after.starts_with('/')))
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
            ("https://u:p/s@a.test/x?t=s@s", "https://a.test/x"),
            ("https://u:123/abc@host/x", "https://host/x"),
            ("https://u:123/a@b/c@a.test", "https://a.test"),
            ("https://u:123#abc@a.test/x?t=s@s", "https://a.test/x"),
            ("https://u:123/@10.0.0.1:8/x", "https://10.0.0.1:8/x"),
            ("https://u.v:123/abc@a.test/x", "https://a.test/x"),
            ("https://u:p@ss/word@host/x", "https://host/x"),
            ("https://u:p@s.s/word@a.test/x", "https://a.test/x"),
            ("https://to/ken@a.test/x", "https://a.test/x"),
            ("http://host:8/x?t=s@a.test/s", "http://host:8/x"),
            ("u:p@a.test/x", "a.test/x"),
            ("ssh://git:p@a.test/x", "ssh://a.test/x"),
            ("ssh://git@a.test/x", "ssh://git@a.test/x"),
            ("git@a.test:team/x.git", "git@a.test:team/x.git"),
        ] {
            assert_eq!(without_secrets(url), expected);
        }
    }

    #[test]
    fn an_at_sign_in_a_path_stays() {
        for url in [
            "https://a.test/x@b.test/y.tgz",
            "https://a.test:8/x@latest.tgz",
            "https://a.test:8/x@main/y.tgz",
            "https://a.test:8/x@v1.2.0/y.tgz",
            "http://localhost:8/x@main/y.tgz",
            "http://host:8/@scope/x.tgz",
            "http://host:8/x@1.2.0.tgz",
            "http://host/x@latest.tgz",
            "http://hôte",
        ] {
            assert_eq!(without_secrets(url), url);
        }
    }
}
