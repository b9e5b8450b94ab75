//! The reader's error.

use std::fmt;

/// Why a text is not YAML that kubectl would read. The message never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The line at fault, counted from 1.
    pub line: u32,
    pub message: String,
}

impl Error {
    pub(super) fn new(line: u32, message: &str) -> Self {
        let message = message.to_owned();
        Self { line, message }
    }

    /// Names a no-break space near the error. Text from a web page has them, and editors hide them.
    pub(super) fn point_at_no_break_space(mut self, text: &str) -> Self {
        let near = (1..=self.line).zip(text.lines());
        let mut near = near.skip(self.line.saturating_sub(2) as usize);
        if let Some((line, _)) = near.find(|(_, text)| text.contains('\u{a0}')) {
            self.message += &format!(" (line {line} holds a no-break space, U+00A0)");
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for Error {}
