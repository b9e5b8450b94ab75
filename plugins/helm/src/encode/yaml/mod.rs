//! `toYaml` and `toYamlPretty`. This file walks the value, `scalar` chooses how to spell a string,
//! `order` sorts keys, and `writer` lays out the text.
//!
//! This is hand-written because charts hash the exact bytes that go-yaml writes.

mod dialect;
mod order;
mod scalar;
mod writer;

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kitbag_gotmpl::{Depth, Error, Object, Result, Str, Value, fmt, utf8};

use self::dialect::Dialect;
use self::scalar::Style;
use self::writer::Writer;

/// A longer key is written as `? key`.
const MAX_SIMPLE_KEY: usize = 128;

/// What `toYaml` writes, with its final line break.
pub fn through_json(value: &Value) -> Result<String> {
    encode(value, Dialect::ThroughJson)
}

/// What `toYamlPretty` writes, with its final line break.
pub fn pretty(value: &Value) -> Result<String> {
    encode(value, Dialect::Pretty)
}

fn encode(value: &Value, dialect: Dialect) -> Result<String> {
    let fold_at = match dialect {
        Dialect::ThroughJson => 80,
        Dialect::Pretty => usize::MAX,
    };
    let out = Writer::new(fold_at);
    let mut encoder = Encoder { dialect, out };
    encoder.node(value, None, Depth::default())?;
    Ok(encoder.out.finish())
}

struct Encoder {
    dialect: Dialect,
    out: Writer,
}

impl Encoder {
    /// Writes a value in a collection that is indented by `outer`.
    fn node(&mut self, value: &Value, outer: Option<usize>, depth: Depth) -> Result<()> {
        let json = self.dialect == Dialect::ThroughJson;
        match value {
            Value::Nil => self.out.token("null"),
            Value::Bool(value) => self.out.token(if *value { "true" } else { "false" }),
            Value::Int(number) | Value::Int64(number) => self.out.token(&number.to_string()),
            Value::Uint8(number) => self.out.token(&number.to_string()),
            Value::Uint64(number) => self.out.token(&number.to_string()),
            Value::Float(number) => self.out.token(&float(*number, self.dialect)?),
            Value::String(bytes) => self.string(bytes, outer)?,
            Value::Bytes(bytes) if json => {
                self.string(BASE64_STANDARD.encode(bytes).as_bytes(), outer)?;
            }
            Value::List(list) if json && list.is_nil() => self.out.token("null"),
            Value::Map(map) if json && map.is_nil() => self.out.token("null"),
            Value::Bytes(_) | Value::List(_) => {
                self.sequence(&value.items().unwrap_or_default(), outer, depth.deeper()?)?;
            }
            Value::Map(map) => {
                let entries = map.entries();
                let mut pairs: Vec<_> = entries.iter().collect();
                order::sort(&mut pairs, self.dialect);
                self.mapping(&pairs, outer, depth.deeper()?)?;
            }
            Value::Object(object) => self.object(&**object, outer, depth.deeper()?)?,
        }
        Ok(())
    }

    fn object(&mut self, object: &dyn Object, outer: Option<usize>, depth: Depth) -> Result<()> {
        let json = self.dialect == Dialect::ThroughJson;
        match (object.json(), object.integer()) {
            (Some(Value::String(time)), _) if !json && object.type_of().name == "time.Time" => {
                self.out.token(&time.text());
            }
            (Some(stand_in), _) => self.node(&stand_in, outer, depth)?,
            (None, Some(number)) => self.out.token(&number.to_string()),
            (None, None) if json => {
                let fields = kitbag_gotmpl::Map::from_iter(object.json_fields());
                self.node(&fields.into(), outer, depth)?;
            }
            (None, None) => {
                let fields = object.fields().into_iter();
                let fields: Vec<_> =
                    (fields.map(|(k, v)| (Str::from(k.to_lowercase()), v))).collect();
                let pairs: Vec<_> = fields.iter().map(|(key, value)| (key, value)).collect();
                self.mapping(&pairs, outer, depth)?;
            }
        }
        Ok(())
    }

    fn sequence(&mut self, items: &[Value], outer: Option<usize>, depth: Depth) -> Result<()> {
        if items.is_empty() {
            self.out.token("[]");
        }
        let indent = match outer {
            None => 0,
            // go-yaml v2 puts the dashes right under their key.
            Some(outer) if self.dialect == Dialect::ThroughJson && !self.out.at_margin() => outer,
            Some(outer) => outer + 2,
        };
        for item in items {
            self.out.marker('-', indent);
            self.node(item, Some(indent), depth)?;
        }
        Ok(())
    }

    fn mapping(
        &mut self,
        pairs: &[(&Str, &Value)],
        outer: Option<usize>,
        depth: Depth,
    ) -> Result<()> {
        if pairs.is_empty() {
            self.out.token("{}");
        }
        let indent = outer.map_or(0, |outer| outer + 2);
        for (key, value) in pairs {
            let key = self.text(key)?;
            let style = scalar::style(&key, self.dialect);
            if key.len() <= MAX_SIMPLE_KEY && !key.contains(scalar::is_break) {
                self.out.key(&key, style, indent);
            } else {
                self.out.marker('?', indent);
                self.out.scalar(&key, style, indent + 2);
                self.out.marker(':', indent);
            }
            self.node(value, Some(indent), depth)?;
        }
        Ok(())
    }

    fn string(&mut self, bytes: &[u8], outer: Option<usize>) -> Result<()> {
        let indent = outer.unwrap_or(0) + 2;
        if self.dialect == Dialect::Pretty && str::from_utf8(bytes).is_err() {
            let (text, style) = binary(bytes);
            self.out.token("!!binary");
            self.out.scalar(&text, style, indent);
        } else {
            let text = self.text(bytes)?;
            (self.out).scalar(&text, scalar::style(&text, self.dialect), indent);
        }
        Ok(())
    }

    /// A string as it arrives at the emitter.
    fn text<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
        let text = match str::from_utf8(bytes) {
            Ok(text) if bytes.iter().all(|&byte| byte < 0x7F) => return Ok(text.into()),
            Ok(text) => Cow::Borrowed(text),
            Err(_) => utf8::runes(bytes).map(|(rune, _)| rune).collect(),
        };
        match self.dialect {
            Dialect::ThroughJson => reread(text),
            Dialect::Pretty => Ok(text),
        }
    }
}

/// JSON leaves some characters unescaped that YAML then refuses, or takes for a line break.
fn reread(text: Cow<'_, str>) -> Result<Cow<'_, str>> {
    const NEXT_LINE: char = '\u{85}';
    let refused = |c| matches!(c, '\u{7F}'..='\u{9F}' | '\u{FFFE}' | '\u{FFFF}') && c != NEXT_LINE;
    if text.contains(refused) {
        return Err(Error::new("yaml: control characters are not allowed"));
    }
    if !text.contains(NEXT_LINE) {
        return Ok(text);
    }
    let mut folded = String::new();
    let mut rest = &*text;
    while let Some((line, after)) = rest.split_once(NEXT_LINE) {
        rest = after.trim_start_matches([' ', NEXT_LINE]);
        let blank_lines = after[..after.len() - rest.len()].matches(NEXT_LINE).count();
        folded += line.trim_end_matches(' ');
        folded += &if blank_lines == 0 {
            " ".into()
        } else {
            "\n".repeat(blank_lines)
        };
    }
    Ok((folded + rest).into())
}

fn binary(bytes: &[u8]) -> (String, Style) {
    const LINE: usize = 70;
    let mut rest = &*BASE64_STANDARD.encode(bytes);
    if rest.len() < LINE {
        return (rest.into(), Style::Plain);
    }
    let mut lines = String::new();
    while !rest.is_empty() {
        let line;
        (line, rest) = rest.split_at(rest.len().min(LINE));
        lines.extend([line, "\n"]);
    }
    (lines, Style::Literal)
}

fn float(number: f64, dialect: Dialect) -> Result<String> {
    if dialect == Dialect::ThroughJson {
        if number.fract() == 0.0 && number.abs() < 1e15 {
            return Ok((number as i64).to_string());
        }
        // What JSON writes without a point or an exponent is read back as an integer, if it fits.
        let json = kitbag_sprig::json::number(number)?;
        if json.parse::<i64>().is_ok() || json.parse::<u64>().is_ok() {
            return Ok(json);
        }
    }
    Ok(match number {
        f64::INFINITY => ".inf".into(),
        f64::NEG_INFINITY => "-.inf".into(),
        _ if number.is_nan() => ".nan".into(),
        _ => fmt::float(number, b'g', None),
    })
}
