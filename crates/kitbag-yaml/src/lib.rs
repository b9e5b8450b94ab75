//! Reads YAML as kubectl and Helm do, which is go-yaml followed by a conversion to JSON.
//!
//! So `0644` is 420, a bare `off` is false, dates are strings, `<<` merges, keys become strings,
//! and the last of two equal keys wins. Start at [`parse`] or [`documents`], then walk the tree
//! with [`Node::view`], or convert it with [`Node::to_json`] or [`Node::to_value`].
//!
//! A tree that is handed out is safe to walk by recursion: it is at most 256 levels deep, and
//! aliases have added at most 32 MiB to its stream.
//!
//! The parser is our own because charts rely on go-yaml's grammar, which is looser than the YAML 1.2
//! of the maintained crates: `a: "b"# c`, `*anchor: value`, a `|` in its key's column.

mod block;
mod build;
mod cursor;
mod flow;
mod json;
mod printable;
mod scalar;
mod text;
mod tree;
mod write;

use std::fmt;

use self::block::Parser;
pub use self::printable::{is_printable, printable_json};
pub use self::tree::{Document, Entries, Items, Node, View};
pub use self::write::write;

/// Why a text is not YAML that kubectl would read. The message never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Counted from 1.
    pub line: u32,
    pub message: String,
}

impl Error {
    fn new(line: u32, message: &str) -> Self {
        let message = message.to_owned();
        Self { line, message }
    }

    /// Text pasted from a web page holds spaces that are not, and that no editor shows.
    fn point_at_no_break_space(mut self, text: &str) -> Self {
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

/// The documents of a stream, read as they are asked for. An empty one is null; an error is the
/// last item.
pub fn documents(text: &str) -> impl Iterator<Item = Result<Document<'_>, Error>> {
    let mut state = Some(Parser::new(text));
    std::iter::from_fn(move || {
        let next = state.take()?.and_then(|mut parser| {
            let document = parser.document()?;
            state = Some(Ok(parser));
            Ok(document)
        });
        next.map_err(|error| error.point_at_no_break_space(text))
            .transpose()
    })
}

/// The first document of a stream, or null if it has none. As in Helm, the rest is not read, even
/// where it is text that [`documents`] would refuse.
pub fn parse(text: &str) -> Result<Document<'_>, Error> {
    documents(text)
        .next()
        .unwrap_or_else(|| Ok(Document::null()))
}
