//! Moves through the bytes of an action.

use super::Parser;
use crate::{Error, Result, utf8};

#[inline]
pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

/// The ASCII bytes of names. A table, because names are most of what an action holds.
static IN_NAME: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
        byte += 1;
    }
    table
};

impl<'a> Parser<'a> {
    #[inline]
    pub(super) fn rest(&self) -> &'a [u8] {
        &self.source[self.at..]
    }

    /// The byte that lies `ahead` bytes on, or 0 past the end.
    #[inline]
    pub(super) fn peek_at(&self, ahead: usize) -> u8 {
        self.source.get(self.at + ahead).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn peek(&self) -> u8 {
        self.peek_at(0)
    }

    #[inline]
    pub(super) fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        let mut at = self.at;
        while self.source.get(at).is_some_and(|&byte| wanted(byte)) {
            at += 1;
        }
        self.at = at;
    }

    /// Skips white space, and says whether there was any.
    #[inline]
    pub(super) fn skip_space(&mut self) -> bool {
        let start = self.at;
        self.skip_while(is_space);
        self.at > start
    }

    /// Whether `}}` comes next, or `-}}` after white space.
    #[inline]
    pub(super) fn at_close(&self) -> bool {
        match self.rest() {
            [b'}', b'}', ..] => true,
            [b'-', b'}', b'}', ..] => is_space(self.source[self.at - 1]),
            _ => false,
        }
    }

    /// Ends an action, and skips the white space that a trim marker takes.
    pub(super) fn close(&mut self, context: &str) -> Result<()> {
        self.skip_space();
        if !self.at_close() {
            return Err(self.unexpected(context));
        }
        if self.peek() == b'-' {
            self.at += 3;
            self.skip_space();
        } else {
            self.at += 2;
        }
        Ok(())
    }

    /// Skips letters, digits and underscores.
    #[inline]
    pub(super) fn skip_name(&mut self) {
        loop {
            self.skip_while(|byte| IN_NAME[usize::from(byte)]);
            if self.peek().is_ascii() {
                return;
            }
            match utf8::first(self.rest()) {
                Some((rune, len)) if rune.is_alphanumeric() => self.at += len,
                _ => return,
            }
        }
    }

    /// Reads a name, which may be empty, and checks what follows it.
    #[inline]
    pub(super) fn name(&mut self) -> Result<&'a [u8]> {
        let start = self.at;
        self.skip_name();
        match self.rest() {
            [] | [b'}', b'}', ..] | [b'.' | b',' | b'|' | b':' | b'(' | b')', ..] => {}
            [byte, ..] if is_space(*byte) => {}
            _ => return Err(self.bad_character()),
        }
        Ok(&self.source[start..self.at])
    }

    /// Reads `$name`, with the `$`.
    pub(super) fn variable_name(&mut self) -> Result<&'a [u8]> {
        let start = self.at;
        self.at += 1;
        self.name()?;
        Ok(&self.source[start..self.at])
    }

    #[cold]
    fn bad_character(&self) -> Error {
        let (rune, _) = utf8::first(self.rest()).unwrap_or_default();
        let code = u32::from(rune);
        self.error(format_args!("bad character U+{code:04X} {rune:?}"))
    }

    #[cold]
    pub(super) fn unexpected(&self, context: &str) -> Error {
        match utf8::first(self.rest()) {
            Some((rune, _)) => self.error(format_args!("unexpected {rune:?} in {context}")),
            None => self.error("unclosed action"),
        }
    }
}
