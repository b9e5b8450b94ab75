//! Go's string, character and number constants.

use super::{Parser, Term};
use crate::{Result, Str, strconv, utf8};

impl Parser<'_> {
    /// Reads a quoted or raw string. `None` means that its value is the text between the quotes.
    pub(super) fn string(&mut self) -> Result<Option<Str>> {
        let start = self.at;
        if self.peek() == b'`' {
            let Some(len) = memchr::memchr(b'`', &self.rest()[1..]) else {
                return Err(self.error("unterminated raw quoted string"));
            };
            self.at += len + 2;
            let text = &self.source[start + 1..self.at - 1];
            let without_returns = || text.iter().copied().filter(|&b| b != b'\r');
            let has_returns = text.contains(&b'\r');
            return Ok(has_returns.then(|| without_returns().collect::<Vec<_>>().into()));
        }
        self.at += 1;
        self.skip_while(|byte| !matches!(byte, b'"' | b'\\' | b'\n' | 0x80..));
        if self.peek() == b'"' {
            self.at += 1;
            return Ok(None);
        }
        self.at = start + 1;
        let mut value = Vec::new();
        while self.peek() != b'"' {
            match self.unit(b'"')? {
                Unit::Byte(byte) => value.push(byte),
                Unit::Rune(rune) => utf8::push(&mut value, rune),
            }
        }
        self.at += 1;
        Ok(Some(value.into()))
    }

    pub(super) fn character(&mut self) -> Result<Term> {
        self.at += 1;
        let empty = self.peek() == b'\'';
        let code = match self.unit(b'\'')? {
            Unit::Byte(byte) => byte.into(),
            Unit::Rune(rune) => u32::from(rune).into(),
        };
        if empty || self.peek() != b'\'' {
            return Err(self.error("malformed character constant"));
        }
        self.at += 1;
        Ok(Term::Int(code))
    }

    /// One character or escape between quotes.
    fn unit(&mut self, quote: u8) -> Result<Unit> {
        let (unit, len) = match utf8::first(self.rest()) {
            None | Some(('\n', _)) => return Err(self.error("unterminated quoted string")),
            Some(('\\', _)) => escape(self.rest(), quote)
                .ok_or_else(|| self.error("invalid syntax: unknown escape in a quoted string"))?,
            Some((rune, len)) => (Unit::Rune(rune), len),
        };
        self.at += len;
        Ok(unit)
    }

    pub(super) fn number(&mut self) -> Result<Term> {
        let start = self.at;
        self.at += 1;
        loop {
            self.skip_name();
            let after_exponent = matches!(self.source[self.at - 1], b'e' | b'E' | b'p' | b'P');
            match self.peek() {
                b'.' => self.at += 1,
                b'+' | b'-' if after_exponent => self.at += 1,
                _ => break,
            }
        }
        let text = String::from_utf8_lossy(&self.source[start..self.at]);
        number(&text).ok_or_else(|| self.error(format_args!("illegal number syntax: {text:?}")))
    }
}

enum Unit {
    Byte(u8),
    Rune(char),
}

/// The escape at the start of `text`, and its length.
fn escape(text: &[u8], quote: u8) -> Option<(Unit, usize)> {
    let digits = |start: usize, end: usize, radix: u32| {
        let mut digits = text.get(start..end)?.iter();
        digits.try_fold(0, |code, &b| {
            Some(code * radix + char::from(b).to_digit(radix)?)
        })
    };
    let simple = match *text.get(1)? {
        b'x' => return Some((Unit::Byte(digits(2, 4, 16)? as u8), 4)),
        b'0'..=b'7' => return Some((Unit::Byte(digits(1, 4, 8)?.try_into().ok()?), 4)),
        b'u' => return Some((Unit::Rune(char::from_u32(digits(2, 6, 16)?)?), 6)),
        b'U' => return Some((Unit::Rune(char::from_u32(digits(2, 10, 16)?)?), 10)),
        b'a' => 0x07,
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        byte if byte == b'\\' || byte == quote => byte,
        _ => return None,
    };
    Some((Unit::Byte(simple), 2))
}

fn number(text: &str) -> Option<Term> {
    if let Some(integer) = strconv::parse_prefixed_int(text) {
        let signed = integer.try_into().map(Term::Int);
        return signed.or(integer.try_into().map(Term::Uint)).ok();
    }
    let float = strconv::parse_float(text).filter(|float| float.is_finite())?;
    let spelt_as_float = text.contains(['.', 'e', 'E', 'p', 'P']);
    spelt_as_float.then_some(Term::Float(float))
}
