//! The state that the block and flow grammars share.

use super::build::Builder;
use super::cursor::Cursor;

pub(super) struct Parser<'t> {
    pub(super) cursor: Cursor<'t>,
    pub(super) builder: Builder<'t>,
    /// Whether a document has been read and no marker has closed it.
    pub(super) in_document: bool,
}

impl<'t> Parser<'t> {
    pub(super) fn new(cursor: Cursor<'t>) -> Self {
        Self {
            cursor,
            builder: Builder::new(),
            in_document: false,
        }
    }
}
