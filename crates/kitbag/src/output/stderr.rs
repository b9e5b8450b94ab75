//! Prints notes, warnings and errors, with their control characters escaped.

use std::io::{self, Write};

use super::style::{Style, printable};

/// Ignores a failed write, because there is nowhere else to report it.
pub fn print(text: impl FnOnce(Style) -> String) {
    let text = text(Style::of(&io::stderr()));
    io::stderr().write_all(text.as_bytes()).ok();
}

fn labelled(label: &str, message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    print(|_| format!("{label}: {}\n", lines.join("\n")));
}

pub fn note(message: &str) {
    labelled("note", message);
}

pub fn warning(message: &str) {
    labelled("warning", message);
}

pub fn error(error: &anyhow::Error) {
    labelled("error", &format!("{error:#}"));
}

/// Turns the failure of a step that the command can do without into a warning.
pub fn or_warn<T>(step: &str, outcome: anyhow::Result<T>) -> Option<T> {
    let warn = |error| warning(&format!("could not {step}: {error:#}"));
    outcome.map_err(warn).ok()
}
