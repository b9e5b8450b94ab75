//! Lays out block YAML: indentation, quoting, and the folding of long lines.

use std::fmt::Write;

use super::scalar::{Style, is_break, is_printable};

pub struct Writer {
    text: String,
    /// A space beyond this column may become a line break.
    fold_at: usize,
    /// In characters.
    column: usize,
    /// Whether the line holds only indentation and markers, so a nested collection can start on it.
    at_margin: bool,
    /// Whether the next token needs no space before it.
    separated: bool,
}

impl Writer {
    pub fn new(fold_at: usize) -> Self {
        Self {
            text: String::with_capacity(256),
            fold_at,
            column: 0,
            at_margin: true,
            separated: true,
        }
    }

    pub fn finish(mut self) -> String {
        self.indent(0);
        self.text
    }

    pub fn at_margin(&self) -> bool {
        self.at_margin
    }

    /// ASCII text that needs no quoting and is never folded.
    pub fn token(&mut self, token: &str) {
        if !self.separated {
            self.put(' ');
        }
        self.text.push_str(token);
        self.column += token.len();
        (self.at_margin, self.separated) = (false, false);
    }

    /// The `-` of an item, or the `?` or `:` of a complex key.
    pub fn marker(&mut self, marker: char, indent: usize) {
        self.indent(indent);
        self.put(marker);
        self.separated = false;
    }

    /// A key that fits on one line, and its colon.
    pub fn key(&mut self, text: &str, style: Style, indent: usize) {
        self.indent(indent);
        let fold_at = std::mem::replace(&mut self.fold_at, usize::MAX);
        self.scalar(text, style, indent);
        self.fold_at = fold_at;
        self.put(':');
    }

    /// A string, whose further lines are indented by `indent`.
    pub fn scalar(&mut self, text: &str, style: Style, indent: usize) {
        match style {
            Style::Plain if self.column + text.len() < self.fold_at && text.is_ascii() => {
                self.token(text);
            }
            Style::Plain => self.unescaped(text, "", indent),
            Style::SingleQuoted => self.unescaped(text, "'", indent),
            Style::DoubleQuoted => self.escaped(text, indent),
            Style::Literal => self.literal(text, indent),
        }
    }

    fn put(&mut self, c: char) {
        self.text.push(c);
        self.column += 1;
    }

    fn line_break(&mut self, c: char) {
        self.text.push(c);
        (self.column, self.at_margin, self.separated) = (0, true, true);
    }

    /// Moves to a column, on this line if only markers stand before it.
    fn indent(&mut self, indent: usize) {
        if !self.at_margin || self.column > indent || (self.column == indent && !self.separated) {
            self.line_break('\n');
        }
        self.text
            .extend(std::iter::repeat_n(' ', indent - self.column));
        (self.column, self.separated) = (indent, true);
    }

    /// Whether the space at `at` is the first of its run, inside the text, and far enough out.
    fn may_fold(&self, text: &str, at: usize) -> bool {
        self.column > self.fold_at && at > 0 && at + 1 < text.len() && !text[..at].ends_with(' ')
    }

    fn unescaped(&mut self, text: &str, quote: &str, indent: usize) {
        self.token(quote);
        for (at, c) in text.char_indices() {
            if c == ' ' && self.may_fold(text, at) && !text[at + 1..].starts_with(' ') {
                self.indent(indent);
            } else if is_break(c) {
                self.line_break(c);
            } else {
                if self.column == 0 && at > 0 {
                    self.indent(indent);
                }
                if c == '\'' && !quote.is_empty() {
                    self.put(c);
                }
                self.put(c);
                self.at_margin = false;
            }
        }
        self.separated = true;
        self.token(quote);
    }

    fn escaped(&mut self, text: &str, indent: usize) {
        // go-yaml tests each character for a byte order mark by looking at the first.
        let escape_all = text.starts_with('\u{FEFF}');
        self.token("\"");
        for (at, c) in text.char_indices() {
            if escape_all || !is_printable(c) || is_break(c) || c == '"' || c == '\\' {
                self.escape(c);
            } else if c == ' ' && self.may_fold(text, at) {
                self.indent(indent);
                if text[at + 1..].starts_with(' ') {
                    self.put('\\');
                }
                self.at_margin = false;
            } else {
                self.put(c);
            }
        }
        self.put('"');
        self.separated = false;
    }

    fn escape(&mut self, c: char) {
        const SHORT: [(char, char); 15] = [
            ('\n', 'n'),
            ('"', '"'),
            ('\\', '\\'),
            ('\t', 't'),
            ('\r', 'r'),
            ('\0', '0'),
            ('\x07', 'a'),
            ('\x08', 'b'),
            ('\x0B', 'v'),
            ('\x0C', 'f'),
            ('\x1B', 'e'),
            ('\u{85}', 'N'),
            ('\u{A0}', '_'),
            ('\u{2028}', 'L'),
            ('\u{2029}', 'P'),
        ];
        let start = self.text.len();
        let code = u32::from(c);
        // Writing to a String cannot fail.
        let _ = match SHORT.iter().find(|(escaped, _)| *escaped == c) {
            Some((_, letter)) => write!(self.text, "\\{letter}"),
            None if code <= 0xFF => write!(self.text, "\\x{code:02X}"),
            None if code <= 0xFFFF => write!(self.text, "\\u{code:04X}"),
            None => write!(self.text, "\\U{code:08X}"),
        };
        self.column += self.text.len() - start;
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.token("|");
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            self.put('2');
        }
        match text.strip_suffix(is_break) {
            None => self.put('-'),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.put('+'),
            Some(_) => {}
        }
        self.line_break('\n');
        for line in text.split_inclusive(is_break) {
            let content = line.trim_end_matches(is_break);
            if !content.is_empty() {
                self.indent(indent);
                self.text.push_str(content);
                self.at_margin = false;
            }
            line[content.len()..]
                .chars()
                .for_each(|c| self.line_break(c));
        }
    }
}
