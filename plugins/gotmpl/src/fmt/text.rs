//! Strings under `%s`, `%q` and `%x`.

use super::value::Printer;
use crate::utf8;

/// Appends `text` as `strconv.Quote` writes it.
pub fn quote(out: &mut Vec<u8>, text: &[u8]) {
    quote_with(out, text, '"', utf8::is_print);
}

pub(super) fn quote_with(out: &mut Vec<u8>, text: &[u8], mark: char, keep: fn(char) -> bool) {
    out.reserve(text.len() + 2);
    utf8::push(out, mark);
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~') && ![b'\\', mark as u8].contains(byte);
    let (plain, rest) = text.split_at(text.iter().take_while(|byte| is_plain(byte)).count());
    out.extend_from_slice(plain);
    for (rune, bytes) in utf8::runes(rest) {
        let code = u32::from(rune);
        match (rune, bytes) {
            (_, [byte]) if is_plain(byte) => out.push(*byte),
            (_, [byte @ b' '..=b'~']) => out.extend([b'\\', *byte]),
            (_, [byte @ 7..=13]) => out.extend([b'\\', b"abtnvfr"[usize::from(byte - 7)]]),
            (_, [byte]) => out.extend(format!("\\x{byte:02x}").bytes()),
            _ if keep(rune) => out.extend_from_slice(bytes),
            (..='\u{ffff}', _) => out.extend(format!("\\u{code:04x}").bytes()),
            _ => out.extend(format!("\\U{code:08x}").bytes()),
        }
    }
    utf8::push(out, mark);
}

impl Printer<'_> {
    /// False if the verb does not suit a string.
    pub(super) fn string(&mut self, text: &[u8], verb: char) -> bool {
        match verb {
            'v' if self.spec.go_syntax => self.quoted(self.truncate(text), '"'),
            'v' | 's' => self.plain(text),
            'q' => self.quoted(self.truncate(text), '"'),
            'x' | 'X' => self.hex(text, verb),
            _ => return false,
        }
        true
    }

    pub(super) fn plain(&mut self, text: &[u8]) {
        self.pad(self.truncate(text));
    }

    fn truncate<'t>(&self, text: &'t [u8]) -> &'t [u8] {
        let Some(precision) = self.spec.precision else {
            return text;
        };
        let kept = utf8::runes(text).take(precision);
        &text[..kept.map(|(_, bytes)| bytes.len()).sum()]
    }

    pub(super) fn quoted(&mut self, text: &[u8], mark: char) {
        let mut quoted = Vec::new();
        if self.spec.sharp && mark == '"' && can_backquote(text) {
            quoted = [b"`", text, b"`"].concat();
        } else if self.spec.plus {
            quote_with(&mut quoted, text, mark, |_| false);
        } else {
            quote_with(&mut quoted, text, mark, utf8::is_print);
        }
        self.pad(&quoted);
    }

    fn hex(&mut self, bytes: &[u8], verb: char) {
        let mut text = String::new();
        let count = self.spec.precision.unwrap_or(bytes.len());
        for (index, byte) in bytes.iter().take(count).enumerate() {
            if self.spec.space && index > 0 {
                text.push(' ');
            }
            if self.spec.sharp && (self.spec.space || index == 0) {
                text.push_str("0x");
            }
            text.push_str(&format!("{byte:02x}"));
        }
        if verb == 'X' {
            text.make_ascii_uppercase();
        }
        self.pad(text.as_bytes());
    }
}

fn can_backquote(text: &[u8]) -> bool {
    let is_allowed =
        |c: char| c == '\t' || !(c.is_ascii_control() || matches!(c, '`' | '\u{feff}'));
    str::from_utf8(text).is_ok_and(|text| text.chars().all(is_allowed))
}
