//! Go's `fmt`. This file reads format strings; `value` prints one value under one verb.

mod number;
mod text;
mod value;

pub use number::float;
pub use text::quote;

use crate::{Depth, Result, Value, utf8};
use value::{Printer, Spec};

/// Go refuses a larger width or precision.
const MAX_WIDTH: usize = 1_000_000;

/// Appends a value as `%v` prints it.
pub fn display(out: &mut Vec<u8>, value: &Value) -> Result<()> {
    match value {
        Value::String(string) => out.extend_from_slice(string),
        _ => Printer::new(out, Spec::default()).argument(value, 'v')?,
    }
    Ok(())
}

/// Appends a value as an action prints it: like `%v`, but a pointer is followed.
pub(crate) fn display_pointee(out: &mut Vec<u8>, value: &Value) -> Result<()> {
    match value {
        Value::Object(object) if let Some(text) = object.printed() => {
            out.extend_from_slice(text.as_bytes());
            Ok(())
        }
        Value::Object(object) if object.string().is_none() && object.integer().is_none() => {
            Printer::new(out, Spec::default()).structure(&**object, 'v', Depth::default())
        }
        _ => display(out, value),
    }
}

/// `Sprint`: a space goes between two values if neither is a string.
pub(crate) fn sprint(args: &[Value]) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    let mut after_string = true;
    for arg in args {
        let is_string = matches!(arg, Value::String(_));
        if !is_string && !after_string {
            out.push(b' ');
        }
        display(&mut out, arg)?;
        after_string = is_string;
    }
    Ok(out)
}

pub(crate) fn sprintln(args: &[Value]) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    for (index, arg) in args.iter().enumerate() {
        if index > 0 {
            out.push(b' ');
        }
        display(&mut out, arg)?;
    }
    out.push(b'\n');
    Ok(out)
}

/// `Sprintf`. As in Go, a mistake shows in the output, as `%!d(string=a)` does.
pub fn sprintf(format: &[u8], args: &[Value]) -> Result<Vec<u8>> {
    let mut formatter = Formatter {
        out: Vec::with_capacity(format.len() + 64),
        format,
        args,
        next: 0,
        reordered: false,
        bad_index: false,
    };
    while let Some(percent) = formatter.format.iter().position(|&byte| byte == b'%') {
        let (text, directive) = formatter.format.split_at(percent);
        formatter.out.extend_from_slice(text);
        formatter.format = &directive[1..];
        formatter.directive()?;
    }
    formatter.finish()
}

struct Formatter<'a> {
    out: Vec<u8>,
    /// What is still to be read.
    format: &'a [u8],
    args: &'a [Value],
    next: usize,
    /// Whether any directive had an `[index]`.
    reordered: bool,
    /// Whether that of the present directive is wrong.
    bad_index: bool,
}

impl Formatter<'_> {
    fn directive(&mut self) -> Result<()> {
        self.bad_index = false;
        let mut spec = self.spec();
        let Some((verb, len)) = utf8::first(self.format) else {
            self.out.extend_from_slice(b"%!(NOVERB)");
            return Ok(());
        };
        self.format = &self.format[len..];
        let problem = match self.args.get(self.next) {
            _ if verb == '%' => {
                self.out.push(b'%');
                return Ok(());
            }
            _ if self.bad_index => "BADINDEX",
            None => "MISSING",
            Some(arg) => {
                self.next += 1;
                if verb == 'v' {
                    spec.go_syntax = std::mem::take(&mut spec.sharp);
                    spec.field_names = std::mem::take(&mut spec.plus);
                }
                return Printer::new(&mut self.out, spec).argument(arg, verb);
            }
        };
        self.out.extend(format!("%!{verb}({problem})").bytes());
        Ok(())
    }

    fn flags(&mut self) -> Spec {
        let mut spec = Spec::default();
        loop {
            *match self.format.first() {
                Some(b'+') => &mut spec.plus,
                Some(b'-') => &mut spec.minus,
                Some(b'#') => &mut spec.sharp,
                Some(b' ') => &mut spec.space,
                Some(b'0') => &mut spec.zero,
                _ => return spec,
            } = true;
            self.format = &self.format[1..];
        }
    }

    /// Reads all that stands between `%` and the verb.
    fn spec(&mut self) -> Spec {
        let mut spec = self.flags();
        let mut indexed = self.index();
        if self.eat(b'*') {
            let width = self.number_argument();
            if width.is_none() {
                self.out.extend_from_slice(b"%!(BADWIDTH)");
            }
            spec.minus |= width.is_some_and(|width| width < 0);
            spec.width = width.map(isize::unsigned_abs);
            indexed = false;
        } else {
            spec.width = self.number();
            self.bad_index |= indexed && spec.width.is_some();
        }
        if self.format.len() > 1 && self.eat(b'.') {
            self.bad_index |= indexed;
            indexed = self.index();
            if self.eat(b'*') {
                spec.precision = self.number_argument().and_then(|n| n.try_into().ok());
                if spec.precision.is_none() {
                    self.out.extend_from_slice(b"%!(BADPREC)");
                }
                indexed = false;
            } else {
                spec.precision = Some(self.number().unwrap_or(0));
            }
        }
        if !indexed {
            self.index();
        }
        spec.zero &= !spec.minus;
        spec
    }

    fn eat(&mut self, byte: u8) -> bool {
        let rest = self.format.strip_prefix(&[byte]);
        self.format = rest.unwrap_or(self.format);
        rest.is_some()
    }

    /// A number that is too large swallows the rest of the format, as in Go.
    fn number(&mut self) -> Option<usize> {
        let mut number = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.format {
            if number > Some(MAX_WIDTH) {
                self.format = &[];
                return None;
            }
            number = Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0'));
            self.format = rest;
        }
        number
    }

    fn number_argument(&mut self) -> Option<isize> {
        let arg = self.args.get(self.next)?;
        self.next += 1;
        let number = isize::try_from(arg.integer()?).ok();
        number.filter(|number| number.unsigned_abs() <= MAX_WIDTH)
    }

    /// Reads `[n]`, and says whether one was there.
    fn index(&mut self) -> bool {
        if !self.eat(b'[') {
            return false;
        }
        self.reordered = true;
        let close = memchr::memchr(b']', self.format).filter(|_| self.format.len() > 1);
        let number = close.and_then(|close| {
            let digits = str::from_utf8(&self.format[..close]).ok();
            self.format = &self.format[close + 1..];
            digits.filter(|d| !d.starts_with('+'))?.parse().ok()
        });
        match number {
            Some(number) if (1..=self.args.len()).contains(&number) => self.next = number - 1,
            _ => self.bad_index = true,
        }
        number.is_some()
    }

    fn finish(mut self) -> Result<Vec<u8>> {
        self.out.extend_from_slice(self.format);
        if self.reordered || self.next >= self.args.len() {
            return Ok(self.out);
        }
        for (index, arg) in self.args[self.next..].iter().enumerate() {
            let before = if index == 0 { "%!(EXTRA " } else { ", " };
            self.out.extend_from_slice(before.as_bytes());
            Printer::new(&mut self.out, Spec::default()).typed(arg)?;
        }
        self.out.push(b')');
        Ok(self.out)
    }
}
