//! A position in the text, and the white space, comments and markers between tokens.
//!
//! The cursor never rests inside a line's indentation: crossing a line break also crosses the
//! spaces after it, so the column of a line's first token is always at hand.

use super::Error;

/// What [`Cursor::peek`] gives at the end. The text itself holds no control character.
pub(super) const END: u8 = 0;

pub(super) struct Cursor<'t> {
    pub(super) text: &'t str,
    pub(super) at: usize,
    pub(super) line: u32,
    line_start: usize,
    indent_end: usize,
}

pub(super) fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub(super) fn is_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// A blank, a line break or the end.
pub(super) fn is_gap(byte: u8) -> bool {
    byte <= b' '
}

impl<'t> Cursor<'t> {
    pub(super) fn new(text: &'t str) -> Result<Self, Error> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut cursor = Self {
            text,
            at: 0,
            line: 1,
            line_start: 0,
            indent_end: 0,
        };
        let control =
            |byte: u8| (byte < b' ') & (byte != b'\n') & (byte != b'\r') & (byte != b'\t');
        // With no early exit, this compiles to vector instructions.
        let found = (text.bytes()).fold(0, |seen, byte| seen | u8::from(control(byte)));
        if found != 0 {
            let before = text.bytes().take_while(|byte| !control(*byte));
            cursor.line += before.filter(|byte| *byte == b'\n').count() as u32;
            return Err(cursor.error("control characters are not allowed"));
        }
        cursor.start_line();
        Ok(cursor)
    }

    #[cold]
    pub(super) fn error(&self, message: &str) -> Error {
        Error::new(self.line, message)
    }

    #[inline]
    pub(super) fn peek(&self) -> u8 {
        self.ahead(0)
    }

    #[inline]
    pub(super) fn ahead(&self, offset: usize) -> u8 {
        *self.text.as_bytes().get(self.at + offset).unwrap_or(&END)
    }

    /// Crosses `byte` if it is next.
    #[inline]
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        // Do not add the comparison's result to `at` in place of this branch. Where a caller
        // branches on the same result, the optimiser of Rust 1.95 and 1.96.0 deletes the comparison
        // and adds an undefined value: https://github.com/rust-lang/rust/issues/158206
        if self.peek() != byte {
            return false;
        }
        self.at += 1;
        true
    }

    /// Crosses the bytes that match, and returns them.
    #[inline]
    pub(super) fn take_while(&mut self, matches: impl Fn(u8) -> bool) -> &'t str {
        let start = self.at;
        self.skip_while(matches);
        &self.text[start..self.at]
    }

    #[inline]
    pub(super) fn skip_while(&mut self, matches: impl Fn(u8) -> bool) {
        let rest = &self.text.as_bytes()[self.at..];
        self.at += rest
            .iter()
            .position(|byte| !matches(*byte))
            .unwrap_or(rest.len());
    }

    #[inline]
    pub(super) fn column(&self) -> usize {
        self.at - self.line_start
    }

    /// How many spaces the line starts with.
    #[inline]
    pub(super) fn indent(&self) -> usize {
        self.indent_end - self.line_start
    }

    /// Whether only spaces precede the cursor on its line.
    #[inline]
    pub(super) fn starts_line(&self) -> bool {
        self.at == self.indent_end
    }

    /// Whether `byte` is next and stands alone, as `-`, `?` and `:` must to have their meaning.
    #[inline]
    pub(super) fn at_indicator(&self, byte: u8) -> bool {
        self.peek() == byte && is_gap(self.ahead(1))
    }

    #[inline]
    pub(super) fn at_marker(&self, marker: &str) -> bool {
        self.column() == 0 && self.text[self.at..].starts_with(marker) && is_gap(self.ahead(3))
    }

    #[inline]
    pub(super) fn at_document_end(&self) -> bool {
        self.peek() == END || self.at_marker("---") || self.at_marker("...")
    }

    /// Moves to the line's break, and returns the line from the column `from`.
    pub(super) fn rest_of_line(&mut self, from: usize) -> &'t str {
        let rest = &self.text.as_bytes()[self.at..];
        self.at += memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        &self.text[self.line_start + from..self.at]
    }

    /// Crosses a line break, if one is next, and the indentation after it.
    #[inline]
    pub(super) fn next_line(&mut self) -> bool {
        if !(self.eat(b'\r') | self.eat(b'\n')) {
            return false;
        }
        self.line += 1;
        self.start_line();
        true
    }

    #[inline]
    fn start_line(&mut self) {
        self.line_start = self.at;
        // Indentation is a third of a typical manifest, so it is crossed eight bytes at a time.
        while let Some(bytes) = self.text.as_bytes()[self.at..].first_chunk() {
            let others = u64::from_le_bytes(*bytes) ^ u64::from_le_bytes([b' '; 8]);
            self.at += others.trailing_zeros() as usize / 8;
            if others != 0 {
                break;
            }
        }
        self.skip_while(|byte| byte == b' ');
        self.indent_end = self.at;
    }

    /// Crosses blanks and line breaks, and counts the breaks.
    #[inline]
    pub(super) fn skip_gap(&mut self) -> usize {
        let mut breaks = 0;
        loop {
            self.skip_while(is_blank);
            if !self.next_line() {
                return breaks;
            }
            breaks += 1;
        }
    }

    /// Moves to the next token. As in go-yaml, a comment needs no space before it here.
    #[inline]
    pub(super) fn skip_to_token(&mut self) {
        while is_gap(self.peek()) || self.peek() == b'#' {
            self.skip_gap();
            if self.peek() != b'#' {
                return;
            }
            self.rest_of_line(0);
        }
    }

    /// The same outside brackets, where indentation counts and so must be of spaces.
    #[inline]
    pub(super) fn skip_to_block_token(&mut self) -> Result<(), Error> {
        self.skip_to_token();
        if self.text.as_bytes().get(self.indent_end) == Some(&b'\t') && self.peek() != END {
            let before = &self.text.as_bytes()[self.indent_end..self.at];
            if before.iter().all(|byte| is_blank(*byte)) {
                return Err(self.error("a tab cannot indent a line; use spaces"));
            }
        }
        Ok(())
    }
}
