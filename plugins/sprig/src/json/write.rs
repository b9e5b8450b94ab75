//! Writes JSON, byte for byte as Go does: charts hash it.

use base64::Engine;
use kitbag_gotmpl::{Depth, Error, Result, Value, fmt, utf8};

use crate::encoding::BASE64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Compact,
    /// Indented by two spaces.
    Pretty,
    /// Compact, with `<`, `>` and `&` left as they are.
    Raw,
}

/// `json.Marshal`.
pub fn encode(value: &Value) -> Result<Vec<u8>> {
    encode_as(value, Style::Compact)
}

pub(super) fn encode_as(value: &Value, style: Style) -> Result<Vec<u8>> {
    let out = Vec::with_capacity(128);
    let mut writer = Writer { out, style };
    writer.value(value, Depth::default())?;
    Ok(writer.out)
}

/// A `float64` as JSON. NaN and the infinities are errors.
pub fn number(number: f64) -> Result<String> {
    if !number.is_finite() {
        let shown = fmt::float(number, b'g', None);
        return Err(Error::new(format_args!("json: unsupported value: {shown}")));
    }
    Ok(match number.abs() {
        0.0 => number.to_string(),
        size if size < 1e9 && size.fract() == 0.0 => (number as i32).to_string(),
        1e-6..1e21 => number.to_string(),
        _ => fmt::float(number, b'e', None).replace("e-0", "e-"),
    })
}

struct Writer {
    out: Vec<u8>,
    style: Style,
}

impl Writer {
    fn write(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn value(&mut self, value: &Value, depth: Depth) -> Result<()> {
        match value {
            Value::Nil => self.write("null"),
            Value::List(list) if list.is_nil() => self.write("null"),
            Value::Map(map) if map.is_nil() => self.write("null"),
            Value::Float(float) => self.write(&number(*float)?),
            Value::String(string) => self.string(string),
            Value::Bytes(bytes) => self.string(BASE64.encode(bytes).as_bytes()),
            Value::List(list) => {
                self.members(*b"[]", &mut list.iter().map(|item| (None, item)), depth)?;
            }
            Value::Map(map) => {
                let entries = map.entries();
                let mut members = entries.iter().map(|(key, value)| (Some(&**key), value));
                self.members(*b"{}", &mut members, depth)?;
            }
            Value::Object(object) => match object.json().or(object.integer().map(Value::Int)) {
                Some(stand_in) => self.value(&stand_in, depth.deeper()?)?,
                None => {
                    let fields = object.json_fields();
                    let mut members = fields.iter().map(|(k, v)| (Some(k.as_bytes()), v));
                    self.members(*b"{}", &mut members, depth)?;
                }
            },
            _ => fmt::display(&mut self.out, value)?,
        }
        Ok(())
    }

    fn members(
        &mut self,
        [open, close]: [u8; 2],
        members: &mut dyn Iterator<Item = (Option<&[u8]>, &Value)>,
        depth: Depth,
    ) -> Result<()> {
        let (inner, mut empty) = (depth.deeper()?, true);
        self.out.push(open);
        for (key, value) in members {
            if !std::mem::take(&mut empty) {
                self.out.push(b',');
            }
            self.new_line(inner);
            if let Some(key) = key {
                self.string(key);
                self.write(if self.style == Style::Pretty {
                    ": "
                } else {
                    ":"
                });
            }
            self.value(value, inner)?;
        }
        if !empty {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: Depth) {
        if self.style == Style::Pretty {
            self.out.push(b'\n');
            self.out.resize(self.out.len() + 2 * depth.level(), b' ');
        }
    }

    fn string(&mut self, mut text: &[u8]) {
        let is_special =
            |byte: &u8| matches!(byte, ..0x20 | 0x80.. | b'"' | b'\\' | b'<' | b'>' | b'&');
        self.out.push(b'"');
        loop {
            let (plain, rest) =
                text.split_at(text.iter().position(is_special).unwrap_or(text.len()));
            self.out.extend_from_slice(plain);
            let Some((rune, len)) = utf8::first(rest) else {
                return self.out.push(b'"');
            };
            match rune {
                '"' | '\\' => self.out.extend([b'\\', rune as u8]),
                '\x08'..='\n' | '\x0c' | '\r' => {
                    self.out.extend([b'\\', b"btn_fr"[rune as usize - 8]])
                }
                '<' | '>' | '&' if self.style == Style::Raw => self.out.push(rune as u8),
                _ if len == 1 || matches!(rune, '\u{2028}' | '\u{2029}') => {
                    self.write(&format!("\\u{:04x}", u32::from(rune)));
                }
                _ => self.out.extend_from_slice(&rest[..len]),
            }
            text = &rest[len..];
        }
    }
}
