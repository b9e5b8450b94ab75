//! One error type, which gathers the actions that it passes through on its way out.

use std::fmt;

/// The result of parsing, of executing, or of a template function.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The frames shown at each end of a long trace, such as that of a runaway recursion.
const SHOWN_FRAMES: usize = 5;

/// What went wrong, and where. One pointer wide, because every evaluation step returns it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    message: String,
    raised: bool,
    frames: Vec<Frame>,
}

/// A place in a template.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    /// The name under which the text was parsed or added.
    pub file: String,
    /// Counts from 1.
    pub line: usize,
    /// Bytes since the start of the line, as Go counts them.
    pub column: usize,
    /// The source text that was being evaluated; empty for a syntax error.
    pub action: String,
}

impl Error {
    /// A failure of a function. The engine adds the function's name and the place.
    #[cold]
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            message: message.to_string(),
            raised: false,
            frames: Vec::new(),
        }))
    }

    /// A failure that the template's author asked for, as with `fail`. Its words stay as they are.
    #[cold]
    pub fn raised(message: impl fmt::Display) -> Self {
        let mut error = Self::new(message);
        error.0.raised = true;
        error
    }

    /// The cause, without any place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Whether this came from [`Error::raised`].
    pub fn is_raised(&self) -> bool {
        self.0.raised
    }

    /// The place of the failure, and then the calls that led there: innermost first.
    pub fn frames(&self) -> &[Frame] {
        &self.0.frames
    }

    pub(crate) fn at(mut self, frame: Frame) -> Self {
        self.0.frames.push(frame);
        self
    }

    /// Names the function that failed, unless the failure lies in a template that it executed.
    pub(crate) fn in_function(mut self, name: &str) -> Self {
        if !self.0.raised && self.0.frames.is_empty() {
            self.0.message = format!("error calling {name}: {}", self.0.message);
        }
        self
    }
}

impl Frame {
    pub(crate) fn new(file: &str, source: &[u8], offset: usize, action: &[u8]) -> Self {
        let before = &source[..offset.min(source.len())];
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let action = String::from_utf8_lossy(action);
        let mut shown: String = action.chars().take_while(|&c| c != '\n').take(80).collect();
        if shown.len() < action.len() {
            shown.push_str("...");
        }
        Self {
            file: file.to_owned(),
            line: 1 + memchr::memchr_iter(b'\n', before).count(),
            column: before.len() - line_start,
            action: shown,
        }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)?;
        if !self.action.is_empty() {
            write!(f, " at <{}>", self.action)?;
        }
        Ok(())
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((place, callers)) = self.frames.split_first() else {
            return f.write_str(&self.message);
        };
        write!(f, "{place}: {}", self.message)?;
        let hidden = SHOWN_FRAMES..callers.len().saturating_sub(SHOWN_FRAMES);
        for (index, caller) in callers.iter().enumerate() {
            if !hidden.contains(&index) {
                write!(f, "\n  called from {caller}")?;
            } else if index == hidden.start {
                write!(f, "\n  ... {} more", hidden.len())?;
            }
        }
        Ok(())
    }
}
