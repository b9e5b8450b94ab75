//! Makes the text of servers and libraries fit for an error message.

use std::error::Error;

/// The innermost cause. The outer ones add only the URL, which after a redirect may be signed.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.last().unwrap_or(error).to_string()
}

/// Cuts a server's text down to one short line.
pub fn one_line(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().take(100).collect();
    words.join(" ").chars().take(400).collect()
}
