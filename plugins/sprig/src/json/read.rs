//! Reads JSON. The errors have Go's words, because Helm's `fromJson` hands them to the template.

use kitbag_gotmpl::{Depth, Entries, Error, List, Map, Result, Str, Value, fmt, utf8};

/// `json.Unmarshal` into an `interface{}`: every number becomes a `float64`.
pub fn decode(text: &[u8]) -> Result<Value> {
    let mut reader = Reader { rest: text };
    let value = reader.value(Depth::default())?;
    match reader.next_token() {
        None => Ok(value),
        Some(_) => Err(reader.invalid("after top-level value")),
    }
}

struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let len = self.rest.iter().take_while(|byte| wanted(byte)).count();
        self.rest.split_off(..len).unwrap_or_default()
    }

    /// Skips white space, and shows the byte after it.
    fn next_token(&mut self) -> Option<u8> {
        self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'));
        self.rest.first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.rest.split_off_first().is_some()
    }

    fn eat_token(&mut self, byte: u8) -> bool {
        self.next_token();
        self.eat(byte)
    }

    fn invalid(&self, context: &str) -> Error {
        let mut quoted = Vec::new();
        match self.rest.first() {
            // Within a token, Go takes the end of the input for a space.
            None if context.starts_with("in ") || context.starts_with("after decimal") => {
                quoted.extend(b"' '");
            }
            None => return Error::new("unexpected end of JSON input"),
            Some(b'"') => quoted.extend(b"'\"'"),
            Some(b'\'') => quoted.extend(b"'\\''"),
            Some(&byte) => fmt::quote(&mut quoted, char::from(byte).to_string().as_bytes()),
        }
        let shown = String::from_utf8_lossy(&quoted[1..quoted.len() - 1]);
        Error::new(format_args!("invalid character '{shown}' {context}"))
    }

    fn value(&mut self, depth: Depth) -> Result<Value> {
        match self.next_token() {
            Some(b'{') => self.object(depth.deeper()?),
            Some(b'[') => self.array(depth.deeper()?),
            Some(b'"') => self.string().map(Value::String),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b't') => self.literal("true", true.into()),
            Some(b'f') => self.literal("false", false.into()),
            Some(b'n') => self.literal("null", Value::Nil),
            _ => Err(self.invalid("looking for beginning of value")),
        }
    }

    fn literal(&mut self, word: &str, value: Value) -> Result<Value> {
        match word.chars().find(|&letter| !self.eat(letter as u8)) {
            Some(letter) => Err(self.invalid(&format!("in literal {word} (expecting '{letter}')"))),
            None => Ok(value),
        }
    }

    fn object(&mut self, depth: Depth) -> Result<Value> {
        let mut entries = Entries::new();
        self.eat(b'{');
        while !self.eat_token(b'}') {
            if !entries.is_empty() && !self.eat(b',') {
                return Err(self.invalid("after object key:value pair"));
            }
            if self.next_token() != Some(b'"') {
                return Err(self.invalid("looking for beginning of object key string"));
            }
            let key = self.string()?;
            if !self.eat_token(b':') {
                return Err(self.invalid("after object key"));
            }
            entries.insert(key, self.value(depth)?);
        }
        Ok(Map::from(entries).into())
    }

    fn array(&mut self, depth: Depth) -> Result<Value> {
        let mut items = Vec::new();
        self.eat(b'[');
        while !self.eat_token(b']') {
            if !items.is_empty() && !self.eat(b',') {
                return Err(self.invalid("after array element"));
            }
            items.push(self.value(depth)?);
        }
        Ok(List::new(items).into())
    }

    fn digits(&mut self, context: &str) -> Result<()> {
        match self.take_while(u8::is_ascii_digit) {
            [] => Err(self.invalid(context)),
            _ => Ok(()),
        }
    }

    fn number(&mut self) -> Result<Value> {
        let start = self.rest;
        self.eat(b'-');
        if !self.eat(b'0') {
            self.digits("in numeric literal")?;
        }
        if self.eat(b'.') {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            let _signed = self.eat(b'+') || self.eat(b'-');
            self.digits("in exponent of numeric literal")?;
        }
        let text = String::from_utf8_lossy(&start[..start.len() - self.rest.len()]);
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(number.into()),
            _ => Err(Error::new(format_args!(
                "json: cannot unmarshal number {text} into Go value of type float64"
            ))),
        }
    }

    fn string(&mut self) -> Result<Str> {
        let mut out = Vec::new();
        self.eat(b'"');
        loop {
            let plain = self.take_while(|byte| !matches!(byte, ..0x20 | 0x80.. | b'"' | b'\\'));
            if out.is_empty() && self.eat(b'"') {
                return Ok(plain.into());
            }
            out.extend_from_slice(plain);
            let Some((rune, len)) = utf8::first(self.rest) else {
                return Err(Error::new("unexpected end of JSON input"));
            };
            if rune < ' ' {
                return Err(self.invalid("in string literal"));
            }
            self.rest = &self.rest[len..];
            match rune {
                '"' => return Ok(out.into()),
                '\\' => utf8::push(&mut out, self.escape()?),
                _ => utf8::push(&mut out, rune),
            }
        }
    }

    fn escape(&mut self) -> Result<char> {
        if self.eat(b'u') {
            return self.code_point();
        }
        let mut known = b"\"\\/bfnrt".iter().zip("\"\\/\x08\x0c\n\r\t".chars());
        let found = known.find(|(letter, _)| self.eat(**letter));
        found
            .map(|(_, rune)| rune)
            .ok_or_else(|| self.invalid("in string escape code"))
    }

    /// What follows `\u`. Half of a surrogate pair becomes U+FFFD.
    fn code_point(&mut self) -> Result<char> {
        let first = self.code_unit()?;
        let after_first = self.rest;
        if (0xd800..0xdc00).contains(&first) && self.eat(b'\\') && self.eat(b'u') {
            let pair = [first, self.code_unit()?];
            if let Some(Ok(rune)) = char::decode_utf16(pair).next() {
                return Ok(rune);
            }
        }
        self.rest = after_first;
        Ok(char::from_u32(first.into()).unwrap_or(char::REPLACEMENT_CHARACTER))
    }

    fn code_unit(&mut self) -> Result<u16> {
        (0..4).try_fold(0, |unit, _| {
            let digit = self
                .rest
                .first()
                .and_then(|&byte| char::from(byte).to_digit(16));
            let digit = digit.ok_or_else(|| self.invalid("in \\u hexadecimal character escape"))?;
            self.rest = &self.rest[1..];
            Ok(unit * 16 + digit as u16)
        })
    }
}
