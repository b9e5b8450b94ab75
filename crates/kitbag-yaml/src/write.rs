//! Writes JSON text as block YAML in one pass, without building a tree.
//!
//! The result means the same to readers of YAML 1.1 and 1.2: a string that either could take for
//! something else is quoted. The order of keys and the digits of numbers are kept.
//!
//! It is hand-written for those digits. serde-saphyr quotes the same kinds of strings, but takes a
//! number only as a Rust integer or float, so it would round a long decimal and respell `1.50`.

use std::borrow::Cow;
use std::io::{self, Write};

use crate::is_printable;

/// Deeper values stay on one line, so that indentation cannot make the output grow without bound.
const MAX_INDENT: usize = 256;
static SPACES: [u8; MAX_INDENT + 4] = [b' '; MAX_INDENT + 4];
/// Readers look only 1024 characters ahead for the colon, and an escape can take six.
const MAX_SIMPLE_KEY: usize = 160;

/// Writes one document. `json` must be valid JSON.
pub fn write(json: &str, out: &mut impl Write) -> io::Result<()> {
    Converter { rest: json, out }.value(0, After::Nothing)
}

/// What the line holds when a value begins.
#[derive(Clone, Copy, PartialEq)]
enum After {
    /// Indentation, and perhaps a list's `- `.
    Nothing,
    /// A key and its colon.
    Key,
}

struct Converter<'a, W> {
    rest: &'a str,
    out: &'a mut W,
}

impl<'a, W: Write> Converter<'a, W> {
    /// Writes a value and ends its line. What it holds goes at `indent`.
    fn value(&mut self, indent: usize, after: After) -> io::Result<()> {
        let first = self.peek();
        let is_block = matches!(first, b'{' | b'[')
            && indent <= MAX_INDENT
            && !self.rest[1..].trim_ascii_start().starts_with(['}', ']']);
        if is_block {
            // As kubectl does, put a list's dashes right under their key.
            let outdent = first == b'[' && after == After::Key;
            let indent = if outdent { indent - 2 } else { indent };
            if after == After::Key {
                self.put("\n")?;
                self.indent(indent)?;
            }
            return self.block(indent);
        }
        if after == After::Key {
            self.put(" ")?;
        }
        match first {
            b'{' | b'[' => self.flow()?,
            b'"' => match self.string()? {
                Cow::Owned(text) if fits_literal(&text) => return self.literal(&text, indent),
                text => self.scalar(&text)?,
            },
            _ => self.bare()?,
        }
        self.put("\n")
    }

    fn block(&mut self, indent: usize) -> io::Result<()> {
        let is_list = self.take() == b'[';
        loop {
            if is_list {
                self.put("- ")?;
                self.value(indent + 2, After::Nothing)?;
            } else {
                self.key(indent)?;
                self.value(indent + 2, After::Key)?;
            }
            if self.take() != b',' {
                return Ok(());
            }
            self.indent(indent)?;
        }
    }

    fn key(&mut self, indent: usize) -> io::Result<()> {
        let key = self.string()?;
        self.take();
        if key.len() <= MAX_SIMPLE_KEY {
            self.scalar(&key)?;
        } else {
            self.put("? ")?;
            self.scalar(&key)?;
            self.put("\n")?;
            self.indent(indent)?;
        }
        self.put(":")
    }

    /// Writes a whole object or list in brackets.
    fn flow(&mut self) -> io::Result<()> {
        let mut depth = 0_usize;
        loop {
            match self.peek() {
                b'"' => {
                    let text = self.string()?;
                    if text.len() > MAX_SIMPLE_KEY && self.peek() == b':' {
                        self.put("? ")?;
                    }
                    self.quoted(&text)?;
                }
                mark @ (b',' | b':') => {
                    self.take();
                    self.out.write_all(&[mark, b' '])?;
                }
                bracket @ (b'{' | b'[' | b'}' | b']') => {
                    self.take();
                    self.out.write_all(&[bracket])?;
                    let opens = matches!(bracket, b'{' | b'[');
                    depth = if opens { depth + 1 } else { depth - 1 };
                }
                _ => self.bare()?,
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// Copies a number, a boolean or null.
    fn bare(&mut self) -> io::Result<()> {
        let is_end = |byte: u8| matches!(byte, b',' | b']' | b'}') || byte.is_ascii_whitespace();
        let length = self.rest.bytes().position(is_end);
        let word;
        (word, self.rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
        match word.split_once(['e', 'E']) {
            // To YAML 1.1, `1e9` is a string and `1.0e+9` a number.
            Some((digits, exponent)) if !exponent.is_empty() => {
                let point = if digits.contains('.') { "" } else { ".0" };
                let is_signed = exponent.starts_with(['+', '-']);
                let sign = if is_signed { "" } else { "+" };
                write!(self.out, "{digits}{point}e{sign}{exponent}")
            }
            _ => self.put(word),
        }
    }

    /// Reads a string, which is borrowed unless it has escapes.
    fn string(&mut self) -> io::Result<Cow<'a, str>> {
        self.peek();
        let json = self.rest;
        if let Some(length) = memchr::memchr2(b'"', b'\\', &json.as_bytes()[1..])
            && json.as_bytes()[1 + length] == b'"'
        {
            self.rest = &json[length + 2..];
            return Ok(Cow::Borrowed(&json[1..=length]));
        }
        let mut strings = serde_json::Deserializer::from_str(json).into_iter::<String>();
        let text = strings.next().transpose()?.unwrap_or_default();
        self.rest = &json[strings.byte_offset()..];
        Ok(Cow::Owned(text))
    }

    fn scalar(&mut self, text: &str) -> io::Result<()> {
        if fits_plain(text) {
            self.put(text)
        } else {
            self.quoted(text)
        }
    }

    fn quoted(&mut self, text: &str) -> io::Result<()> {
        self.put("\"")?;
        let mut copied = 0;
        let needs_escape = |&(_, c): &(usize, char)| c == '"' || c == '\\' || !is_printable(c);
        for (at, found) in text.char_indices().filter(needs_escape) {
            self.put(&text[copied..at])?;
            copied = at + found.len_utf8();
            match found {
                '\n' => self.put("\\n")?,
                '\t' => self.put("\\t")?,
                '"' | '\\' => write!(self.out, "\\{found}")?,
                _ => write!(self.out, "\\u{:04X}", u32::from(found))?,
            }
        }
        self.put(&text[copied..])?;
        self.put("\"")
    }

    fn literal(&mut self, text: &str, indent: usize) -> io::Result<()> {
        self.put(match text.strip_suffix('\n') {
            None => "|-\n",
            Some(rest) if rest.ends_with('\n') => "|+\n",
            Some(_) => "|\n",
        })?;
        for line in text.split_terminator('\n') {
            if !line.is_empty() {
                self.indent(indent)?;
                self.put(line)?;
            }
            self.put("\n")?;
        }
        Ok(())
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> u8 {
        self.rest = self.rest.trim_ascii_start();
        self.rest.bytes().next().unwrap_or_default()
    }

    fn take(&mut self) -> u8 {
        let byte = self.peek();
        self.rest = self.rest.get(1..).unwrap_or_default();
        byte
    }

    fn indent(&mut self, width: usize) -> io::Result<()> {
        self.out.write_all(&SPACES[..width])
    }

    fn put(&mut self, text: &str) -> io::Result<()> {
        self.out.write_all(text.as_bytes())
    }
}

/// Whether the text reads back as the same string without quotes.
fn fits_plain(text: &str) -> bool {
    const WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let bytes = text.as_bytes();
    let is_string = match bytes {
        [b'/' | b'a'..=b'z' | b'A'..=b'Z', ..] => {
            bytes.len() > 5 || !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
        }
        [b'-', b'-', third, ..] => third.is_ascii_alphabetic(),
        // No number or date has one of these letters, and most quantities do: 100m, 5Gi, 30s.
        [b'0'..=b'9', ..] => bytes.iter().any(|byte| b"ghikmsGKM".contains(byte)),
        _ => false,
    };
    // Without an early exit, these loops are vectorised.
    let pairs = || bytes.iter().zip(&bytes[1..]);
    is_string
        && !text.ends_with([' ', ':'])
        && bytes
            .iter()
            .fold(true, |all, b| all & (b' '..=b'~').contains(b))
        && !pairs().fold(false, |any, (&a, &b)| {
            any | ((a == b':') & (b == b' ')) | ((a == b' ') & (b == b'#'))
        })
}

/// Whether the text has several lines, and reads back the same from a `|` block.
fn fits_literal(text: &str) -> bool {
    let ordinary = |b: u8| (b' '..=b'~').contains(&b) | (b == b'\n') | (b == b'\t');
    text.contains('\n')
        && !text.starts_with([' ', '\t', '\n'])
        && (text.bytes().fold(true, |all, byte| all & ordinary(byte))
            || text
                .chars()
                .all(|c| c == '\n' || c == '\t' || is_printable(c)))
}
