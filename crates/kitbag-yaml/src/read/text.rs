//! The text of a scalar in each of its styles: plain, quoted and block.
//!
//! A scalar that stands on one line and has no escape is borrowed from the input.

use std::borrow::Cow;
use std::iter;

use super::Error;
use super::cursor::{Cursor, END, is_blank, is_break, is_gap};

/// Where a plain scalar stands, which decides what ends it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Context {
    /// Outside brackets, where its further lines must start at this column or beyond.
    Block(usize),
    Flow,
}

/// A table of the bytes in a set.
const fn byte_set(members: &[u8]) -> [bool; 256] {
    let (mut set, mut index) = ([false; 256], 0);
    while index < members.len() {
        set[members[index] as usize] = true;
        index += 1;
    }
    set
}

static MAY_END_BLOCK_PLAIN: [bool; 256] = byte_set(b"\n\r:#");
static MAY_END_FLOW_PLAIN: [bool; 256] = byte_set(b"\n\r:#,?[]{}");

/// Joins two lines: one break reads as a space, and each further one as itself.
fn fold(text: &mut String, breaks: usize) {
    match breaks {
        1 => text.push(' '),
        _ => text.extend(iter::repeat_n('\n', breaks - 1)),
    }
}

impl<'t> Cursor<'t> {
    #[inline]
    pub(super) fn at_plain(&self, context: Context) -> bool {
        match self.peek() {
            b'-' => !is_gap(self.ahead(1)),
            b'?' | b':' => context != Context::Flow && !is_gap(self.ahead(1)),
            b',' | b'[' | b']' | b'{' | b'}' | b'#' | b'&' | b'*' | b'!' | b'|' | b'>' | b'\''
            | b'"' | b'%' | b'@' | b'`' => false,
            byte => !is_gap(byte),
        }
    }

    /// Reads a plain scalar and the white space after it.
    #[inline]
    pub(super) fn plain(&mut self, context: Context) -> Cow<'t, str> {
        let mut text = Cow::Borrowed(self.plain_line(context));
        while is_break(self.peek()) {
            let breaks = self.skip_gap();
            let outdented = matches!(context, Context::Block(least) if self.indent() < least);
            if outdented || self.peek() == b'#' || self.at_document_end() {
                break;
            }
            let line = self.plain_line(context);
            if line.is_empty() {
                break;
            }
            fold(text.to_mut(), breaks);
            text.to_mut().push_str(line);
        }
        text
    }

    #[inline]
    fn plain_line(&mut self, context: Context) -> &'t str {
        let may_end = match context {
            Context::Block(_) => &MAY_END_BLOCK_PLAIN,
            Context::Flow => &MAY_END_FLOW_PLAIN,
        };
        let start = self.at;
        loop {
            self.skip_while(|byte| !may_end[usize::from(byte)]);
            match self.peek() {
                b':' if !is_gap(self.ahead(1)) => self.at += 1,
                b'#' if !is_blank(self.text.as_bytes()[self.at - 1]) => self.at += 1,
                _ => return self.text[start..self.at].trim_ascii_end(),
            }
        }
    }

    /// Reads a scalar in single or double quotes.
    pub(super) fn quoted(&mut self) -> Result<Cow<'t, str>, Error> {
        let (quote, first_line) = (self.peek(), self.line);
        let escape = if quote == b'"' { b'\\' } else { quote };
        self.at += 1;
        let mut text = String::new();
        loop {
            let run = self.take_while(|byte| byte != quote && byte != escape && !is_break(byte));
            match self.peek() {
                b'\'' if self.ahead(1) == b'\'' => {
                    text.extend([run, "'"]);
                    self.at += 2;
                }
                b'\'' | b'"' => {
                    self.at += 1;
                    if text.is_empty() {
                        return Ok(run.into());
                    }
                    return Ok((text + run).into());
                }
                b'\\' => {
                    text.push_str(run);
                    self.escape(&mut text)?;
                }
                END => break,
                _ => {
                    text.push_str(run.trim_ascii_end());
                    fold(&mut text, self.skip_gap());
                }
            }
            if self.at_document_end() {
                break;
            }
        }
        Err(Error::new(first_line, "this quote is never closed"))
    }

    fn escape(&mut self, text: &mut String) -> Result<(), Error> {
        self.at += 1;
        let code = self.peek();
        if is_break(code) {
            text.extend(iter::repeat_n('\n', self.skip_gap() - 1));
            return Ok(());
        }
        self.at += 1;
        let character = match code {
            b' ' | b'\t' | b'"' | b'\'' | b'\\' | b'/' => Some(char::from(code)),
            b'0' => Some('\0'),
            b'a' => Some('\x07'),
            b'b' => Some('\x08'),
            b't' => Some('\t'),
            b'n' => Some('\n'),
            b'v' => Some('\x0b'),
            b'f' => Some('\x0c'),
            b'r' => Some('\r'),
            b'e' => Some('\x1b'),
            b'N' => Some('\u{85}'),
            b'_' => Some('\u{a0}'),
            b'L' => Some('\u{2028}'),
            b'P' => Some('\u{2029}'),
            b'x' => self.hex(2).and_then(char::from_u32),
            b'u' => self.utf16(),
            b'U' => self.hex(8).and_then(char::from_u32),
            _ => None,
        };
        let unknown =
            || self.error("unknown escape; write `\\\\` for a backslash, or use single quotes");
        text.push(character.ok_or_else(unknown)?);
        Ok(())
    }

    /// JSON writes a character beyond U+FFFF as two escapes.
    fn utf16(&mut self) -> Option<char> {
        let first = self.hex(4)?;
        char::from_u32(first).or_else(|| {
            let second = (self.eat(b'\\') && self.eat(b'u')).then(|| self.hex(4))??;
            char::decode_utf16([first as u16, second as u16])
                .next()?
                .ok()
        })
    }

    fn hex(&mut self, digits: usize) -> Option<u32> {
        (0..digits).try_fold(0, |value, _| {
            let digit = char::from(self.peek()).to_digit(16)?;
            self.at += 1;
            Some(value << 4 | digit)
        })
    }

    /// Reads a `|` or `>` scalar whose lines start at the column `least` or beyond.
    pub(super) fn block_scalar(&mut self, least: usize) -> Result<String, Error> {
        let folded = self.peek() == b'>';
        self.at += 1;
        let (chomping, stated) = self.block_header()?;
        if !self.next_line() {
            return Ok(String::new());
        }
        let mut breaks = 0;
        let indent = match stated {
            Some(extra) => least.saturating_sub(1) + extra,
            None => {
                let mut widest = least.max(1).max(self.column());
                while self.next_line() {
                    breaks += 1;
                    widest = widest.max(self.column());
                }
                widest
            }
        };

        let mut text = String::new();
        // Of the last line of text: whether it may be joined to the next.
        let mut last_folds = None;
        loop {
            while self.column() <= indent && self.next_line() {
                breaks += 1;
            }
            if self.column() < indent || (self.column() == indent && self.peek() == END) {
                break;
            }
            let line = self.rest_of_line(indent);
            let folds = folded && !line.starts_with([' ', '\t']);
            if folds && last_folds == Some(true) {
                fold(&mut text, breaks);
            } else {
                text.extend(iter::repeat_n('\n', breaks));
            }
            text.push_str(line);
            last_folds = Some(folds);
            breaks = usize::from(self.next_line());
            if breaks == 0 {
                break;
            }
        }
        let kept = match chomping {
            Some(b'+') => breaks,
            None if last_folds.is_some() => breaks.min(1),
            _ => 0,
        };
        text.extend(iter::repeat_n('\n', kept));
        Ok(text)
    }

    /// Reads the rest of a block scalar's first line: its `+` or `-`, and its indentation.
    fn block_header(&mut self) -> Result<(Option<u8>, Option<usize>), Error> {
        let (mut chomping, mut indent) = (None, None);
        loop {
            match self.peek() {
                sign @ (b'+' | b'-') if chomping.is_none() => chomping = Some(sign),
                digit @ b'1'..=b'9' if indent.is_none() => indent = Some(usize::from(digit - b'0')),
                _ => break,
            }
            self.at += 1;
        }
        self.skip_while(is_blank);
        if self.peek() == b'#' {
            self.rest_of_line(0);
        }
        if is_gap(self.peek()) {
            return Ok((chomping, indent));
        }
        Err(self.error("the text after `|` or `>` must start on the next line"))
    }
}
