//! Prints one value under one verb. A collection applies the verb to each of its elements.

use crate::{Depth, Kind, Object, Result, Value, utf8};

/// The flags, width and precision of one verb.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Spec {
    pub plus: bool,
    pub minus: bool,
    pub sharp: bool,
    pub space: bool,
    pub zero: bool,
    /// `%+v`.
    pub field_names: bool,
    /// `%#v`.
    pub go_syntax: bool,
    pub width: Option<usize>,
    pub precision: Option<usize>,
}

pub(super) struct Printer<'a> {
    pub out: &'a mut Vec<u8>,
    pub spec: Spec,
    /// Inside `%!d(...)`, where Go calls no `String` method.
    reporting: bool,
}

impl<'a> Printer<'a> {
    pub fn new(out: &'a mut Vec<u8>, spec: Spec) -> Self {
        Self {
            out,
            spec,
            reporting: false,
        }
    }

    pub fn write(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    /// Writes text, filled up to the width.
    pub fn pad(&mut self, text: &[u8]) {
        self.pad_with(text, if self.spec.zero { b'0' } else { b' ' });
    }

    pub fn pad_with(&mut self, text: &[u8], fill: u8) {
        let Some(width) = self.spec.width else {
            return self.out.extend_from_slice(text);
        };
        let padding = std::iter::repeat_n(fill, width.saturating_sub(utf8::runes(text).count()));
        if self.spec.minus {
            self.out.extend(text.iter().copied().chain(padding));
        } else {
            self.out.extend(padding.chain(text.iter().copied()));
        }
    }

    pub fn argument(&mut self, value: &Value, verb: char) -> Result<()> {
        match (value, verb) {
            (Value::Nil, 'v' | 'T') => self.pad(b"<nil>"),
            (_, 'T') => self.plain(value.type_of().name.as_bytes()),
            (Value::Nil, _) | (_, 'p' | 'w') => self.bad_verb(value, verb)?,
            _ => self.value(value, verb, Depth::default())?,
        }
        Ok(())
    }

    fn value(&mut self, value: &Value, verb: char, depth: Depth) -> Result<()> {
        let fits = match value {
            Value::Nil if self.spec.go_syntax => self.done("interface {}(nil)"),
            Value::Nil => self.done("<nil>"),
            Value::Bool(_) if !matches!(verb, 't' | 'v') => false,
            Value::Bool(value) => {
                self.pad(if *value { b"true" } else { b"false" });
                true
            }
            Value::Int(number) | Value::Int64(number) => self.signed(*number, verb),
            Value::Uint8(number) => self.unsigned((*number).into(), verb),
            Value::Uint64(number) => self.unsigned(*number, verb),
            Value::Float(number) => self.float(*number, verb),
            Value::String(string) => self.string(string, verb),
            Value::Bytes(bytes) if matches!(verb, 's' | 'q' | 'x' | 'X') => {
                self.string(bytes, verb)
            }
            Value::Bytes(_) | Value::List(_) | Value::Map(_) => {
                return self.collection(value, verb, depth);
            }
            Value::Object(object) => self.object(&**object, verb, depth)?,
        };
        if fits {
            Ok(())
        } else {
            self.bad_verb(value, verb)
        }
    }

    fn done(&mut self, text: &str) -> bool {
        self.write(text);
        true
    }

    fn collection(&mut self, value: &Value, verb: char, depth: Depth) -> Result<()> {
        let inner = depth.deeper()?;
        let (open, separator, close) = match value {
            _ if self.spec.go_syntax => ("{", ", ", "}"),
            Value::Map(_) => ("map[", " ", "]"),
            _ => ("[", " ", "]"),
        };
        if self.spec.go_syntax {
            let (name, nil) = match value {
                Value::List(list) => (list.type_of().name, list.is_nil()),
                Value::Map(map) => (map.type_of().name, map.is_nil()),
                _ => ("[]byte", false),
            };
            self.write(name);
            if nil {
                self.write("(nil)");
                return Ok(());
            }
        }
        self.write(open);
        if let Value::Map(map) = value {
            for (index, (key, value)) in map.entries().iter().enumerate() {
                self.write(if index > 0 { separator } else { "" });
                self.value(&key.clone().into(), verb, inner)?;
                self.write(":");
                self.value(value, verb, inner)?;
            }
        }
        for (index, item) in value.items().unwrap_or_default().iter().enumerate() {
            self.write(if index > 0 { separator } else { "" });
            self.value(item, verb, inner)?;
        }
        self.write(close);
        Ok(())
    }

    fn object(&mut self, object: &dyn Object, verb: char, depth: Depth) -> Result<bool> {
        let as_text = matches!(verb, 'v' | 's' | 'q' | 'x' | 'X') && !self.spec.go_syntax;
        match (object.string(), object.integer()) {
            (Some(text), _) if as_text && !self.reporting => Ok(self.string(text.as_bytes(), verb)),
            (_, Some(number)) => Ok(self.signed(number, verb)),
            _ => {
                if object.type_of().kind == Kind::Pointer {
                    self.write("&");
                }
                self.structure(object, verb, depth).map(|()| true)
            }
        }
    }

    pub fn structure(&mut self, object: &dyn Object, verb: char, depth: Depth) -> Result<()> {
        let go_syntax = self.spec.go_syntax;
        if go_syntax {
            self.write(object.type_of().name.trim_start_matches('*'));
        }
        self.write("{");
        for (index, (name, value)) in object.fields().iter().enumerate() {
            if index > 0 {
                self.write(if go_syntax { ", " } else { " " });
            }
            if go_syntax || self.spec.field_names {
                self.write(name);
                self.write(":");
            }
            self.value(value, verb, depth.deeper()?)?;
        }
        self.write("}");
        Ok(())
    }

    fn bad_verb(&mut self, value: &Value, verb: char) -> Result<()> {
        self.write(&format!("%!{verb}("));
        self.reporting = true;
        self.typed(value)?;
        self.reporting = false;
        self.write(")");
        Ok(())
    }

    /// `type=value`, as Go's complaints show an argument.
    pub fn typed(&mut self, value: &Value) -> Result<()> {
        self.write(value.type_of().name);
        if value.is_nil() {
            return Ok(());
        }
        self.write("=");
        self.argument(value, 'v')
    }
}
