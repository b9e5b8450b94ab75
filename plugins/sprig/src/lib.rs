//! The Sprig template functions that Helm offers, with the results that Sprig gives.
//!
//! Each module has a table of its functions, and [`functions`] joins them. Where Sprig panics, Go's
//! engine turns that into an error, so most `mustX` functions are the same as their `x`. Time,
//! randomness and RSA keys come from the context's host.

mod cast;
mod crypto;
mod dicts;
mod encoding;
pub mod json;
mod limits;
mod lists;
mod logic;
mod numbers;
mod paths;
mod random;
pub mod regex;
pub mod semver;
mod strings;
mod time;
mod url;

use kitbag_gotmpl::Function;

/// Every function, for [`Functions::with`](kitbag_gotmpl::Functions::with).
pub fn functions() -> impl Iterator<Item = &'static Function> {
    let tables = [
        crypto::FUNCTIONS,
        dicts::FUNCTIONS,
        encoding::FUNCTIONS,
        json::FUNCTIONS,
        lists::FUNCTIONS,
        logic::FUNCTIONS,
        numbers::FUNCTIONS,
        paths::FUNCTIONS,
        random::FUNCTIONS,
        regex::FUNCTIONS,
        semver::FUNCTIONS,
        strings::FUNCTIONS,
        time::FUNCTIONS,
        url::FUNCTIONS,
    ];
    tables.into_iter().flatten()
}
