//! Rewrites a pattern from Go's syntax into regex-lite's.
//!
//! The two match alike but read differently: in Go a stray `{` is a letter, `[\w-.]` is a class,
//! `\Q..\E` quotes, and `\pL` exists. So every letter and class is read by Go's rules and written
//! out in a form that has only one meaning.

use std::fmt::Write;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

/// Go's limit on the count of a repetition.
const MAX_REPEAT: u32 = 1000;

/// The cause, in Go's words.
type Result<T> = std::result::Result<T, &'static str>;

/// The new pattern, and the names of its groups.
pub(super) fn translate(pattern: &str) -> Result<(String, Vec<String>)> {
    let mut translator = Translator {
        rest: pattern,
        out: String::new(),
        names: Vec::new(),
        ignores_case: false,
        outer_cases: Vec::new(),
    };
    let mut after_repetition = false;
    while !translator.rest.is_empty() {
        let repeated = translator.repetition()?;
        if repeated && after_repetition {
            return Err("invalid nested repetition operator");
        }
        if !repeated {
            translator.item()?;
        }
        after_repetition = repeated;
    }
    Ok((translator.out, translator.names))
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    names: Vec<String>,
    /// The `i` flag here, and outside each open group. The engine itself folds only ASCII.
    ignores_case: bool,
    outer_cases: Vec<bool>,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// The text up to `end`, which is skipped too.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (text, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(text)
    }

    fn copy(&mut self, len: usize) {
        self.out.push_str(&self.rest[..len]);
        self.rest = &self.rest[len..];
    }

    fn literal(&mut self, letter: char) {
        if !self.ignores_case {
            return self.write_letter(letter);
        }
        let class = ClassUnicode::new([ClassUnicodeRange::new(letter, letter)]);
        self.write_class(&self.finish_class(false, class));
    }

    fn write_letter(&mut self, letter: char) {
        if letter.is_ascii_punctuation() {
            let _infallible = write!(self.out, "\\x{:02x}", letter as u8);
        } else {
            self.out.push(letter);
        }
    }

    fn repetition(&mut self) -> Result<bool> {
        let len = match self.rest.as_bytes()[0] {
            b'*' | b'+' | b'?' => 1,
            b'{' => match counts(&self.rest[1..]) {
                Some((min, max, len)) if min <= max && max <= MAX_REPEAT => len + 1,
                Some(_) => return Err("invalid repeat count"),
                None => return Ok(false),
            },
            _ => return Ok(false),
        };
        self.copy(len + usize::from(self.rest[len..].starts_with('?')));
        Ok(true)
    }

    fn item(&mut self) -> Result<()> {
        if let Some(class) = self.escaped_class()? {
            self.write_class(&class);
            return Ok(());
        }
        match self.rest.as_bytes() {
            [b'.' | b'^' | b'$' | b'|', ..] => self.copy(1),
            [b')', ..] => {
                self.ignores_case = self.outer_cases.pop().ok_or("unexpected )")?;
                self.copy(1);
            }
            [b'\\', b'A' | b'z' | b'b' | b'B', ..] => self.copy(2),
            [b'(', ..] => self.group()?,
            [b'[', ..] => self.class()?,
            [b'\\', b'Q', ..] => {
                self.rest = &self.rest[2..];
                let quoted = self
                    .until("\\E")
                    .unwrap_or_else(|| std::mem::take(&mut self.rest));
                quoted.chars().for_each(|letter| self.literal(letter));
            }
            _ => self.letter().map(|letter| self.literal(letter))?,
        }
        Ok(())
    }

    fn group(&mut self) -> Result<()> {
        let is_name = |name: &&str| {
            !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
        };
        let name = if self.eat("(?P<") || self.eat("(?<") {
            self.until(">")
                .filter(is_name)
                .ok_or("invalid named capture")?
        } else if self.rest.starts_with("(?") {
            return self.flags();
        } else {
            self.next();
            ""
        };
        self.names.push(name.to_owned());
        self.outer_cases.push(self.ignores_case);
        self.out.push('(');
        Ok(())
    }

    /// `(?i)`, or the start of `(?i:...)`.
    fn flags(&mut self) -> Result<()> {
        let rest = self.rest[2..].trim_start_matches(['i', 'm', 's', 'U', '-']);
        let flags = &self.rest[..self.rest.len() - rest.len()];
        match rest.bytes().next() {
            Some(b':') => self.outer_cases.push(self.ignores_case),
            Some(b')') => {}
            _ => return Err("invalid or unsupported Perl syntax"),
        }
        let (set, cleared) = flags.split_once('-').unwrap_or((flags, ""));
        self.ignores_case = (self.ignores_case || set.contains('i')) && !cleared.contains('i');
        self.copy(flags.len() + 1);
        Ok(())
    }

    /// One character, which may be escaped.
    fn letter(&mut self) -> Result<char> {
        let letter = self.next().ok_or("missing closing ]")?;
        if letter != '\\' {
            return Ok(letter);
        }
        let after = self.rest;
        let octal = after
            .bytes()
            .take(3)
            .take_while(|b| matches!(b, b'0'..=b'7'))
            .count();
        let code = |digits: &str, radix| {
            let number = u32::from_str_radix(digits, radix).ok();
            char::from_u32(number.filter(|_| !digits.starts_with('+'))?)
        };
        let escaped = match self
            .next()
            .ok_or("trailing backslash at end of expression")?
        {
            // A single digit other than 0 would be a back-reference.
            digit @ '0'..='7' if digit == '0' || octal > 1 => {
                self.rest = &after[octal..];
                code(&after[..octal], 8)
            }
            'x' if self.eat("{") => self.until("}").and_then(|digits| code(digits, 16)),
            'x' => self.rest.split_at_checked(2).and_then(|(digits, rest)| {
                self.rest = rest;
                code(digits, 16)
            }),
            'a' => Some('\x07'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'v' => Some('\x0b'),
            other => Some(other).filter(|c| c.is_ascii() && !c.is_ascii_alphanumeric()),
        };
        escaped.ok_or("invalid escape sequence")
    }

    fn class(&mut self) -> Result<()> {
        self.next();
        let negated = self.eat("^");
        let mut ranges = Vec::new();
        let mut first = true;
        while std::mem::take(&mut first) || !self.eat("]") {
            if let Some(class) = self
                .posix_class()?
                .map_or_else(|| self.escaped_class(), |c| Ok(Some(c)))?
            {
                ranges.extend(class.iter());
                continue;
            }
            let low = self.letter()?;
            let is_range = !self.rest.starts_with("-]") && self.eat("-");
            let high = if is_range { self.letter()? } else { low };
            if high < low {
                return Err("invalid character class range");
            }
            ranges.push(ClassUnicodeRange::new(low, high));
        }
        self.write_class(&self.finish_class(negated, ClassUnicode::new(ranges)));
        Ok(())
    }

    /// `[:alpha:]` and its like.
    fn posix_class(&mut self) -> Result<Option<ClassUnicode>> {
        let named = self
            .rest
            .strip_prefix("[:")
            .and_then(|rest| rest.split_once(":]"));
        let Some((name, rest)) = named else {
            return Ok(None);
        };
        self.rest = rest;
        let bounds = match name.strip_prefix('^').unwrap_or(name) {
            "alnum" => "09AZaz",
            "alpha" => "AZaz",
            "ascii" => "\0\x7f",
            "blank" => "\t\t  ",
            "cntrl" => "\0\x1f\x7f\x7f",
            "digit" => "09",
            "graph" => "!~",
            "lower" => "az",
            "print" => " ~",
            "punct" => "!/:@[`{~",
            "space" => "\t\r  ",
            "upper" => "AZ",
            "word" => "09AZ__az",
            "xdigit" => "09AFaf",
            _ => return Err("invalid character class range"),
        };
        Ok(Some(
            self.finish_class(name.starts_with('^'), ascii_class(bounds)),
        ))
    }

    /// `\d`, `\s`, `\w`, `\pL`, and their opposites.
    fn escaped_class(&mut self) -> Result<Option<ClassUnicode>> {
        let &[
            b'\\',
            letter @ (b'd' | b'D' | b's' | b'S' | b'w' | b'W' | b'p' | b'P'),
            ..,
        ] = self.rest.as_bytes()
        else {
            return Ok(None);
        };
        self.rest = &self.rest[2..];
        let class = match letter.to_ascii_lowercase() {
            b'd' => ascii_class("09"),
            b's' => ascii_class("\t\n\x0c\r  "),
            b'w' => ascii_class("09AZ__az"),
            _ => self
                .unicode_class()
                .ok_or("invalid character class range")?,
        };
        Ok(Some(self.finish_class(letter.is_ascii_uppercase(), class)))
    }

    fn unicode_class(&mut self) -> Option<ClassUnicode> {
        let name = match self.next()? {
            '{' => self.until("}")?.to_owned(),
            letter => letter.to_string(),
        };
        let property = format!("\\p{{{}}}", name.strip_prefix('^').unwrap_or(&name));
        match regex_syntax::parse(&property).ok()?.into_kind() {
            HirKind::Class(Class::Unicode(class)) => {
                Some(self.finish_class(name.starts_with('^'), class))
            }
            _ => None,
        }
    }

    /// Case is folded before the class is negated, as in Go.
    fn finish_class(&self, negated: bool, mut class: ClassUnicode) -> ClassUnicode {
        if self.ignores_case {
            class.case_fold_simple();
        }
        if negated {
            class.negate();
        }
        class
    }

    fn write_class(&mut self, class: &ClassUnicode) {
        if class.ranges().is_empty() {
            return self.out.push_str(r"[^\s\S]");
        }
        self.out.push('[');
        for range in class.iter() {
            self.write_letter(range.start());
            self.out.push('-');
            self.write_letter(range.end());
        }
        self.out.push(']');
    }
}

/// A class from the first and last character of each of its ranges.
fn ascii_class(bounds: &str) -> ClassUnicode {
    let pairs = bounds.as_bytes().chunks(2);
    ClassUnicode::new(pairs.map(|pair| ClassUnicodeRange::new(pair[0].into(), pair[1].into())))
}

/// Reads `2}`, `2,}` or `2,5}`: the two counts, and the length of that text.
fn counts(text: &str) -> Option<(u32, u32, usize)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    let inner = &text[..text.len() - rest.strip_prefix('}')?.len() - 1];
    let count = |digits: &str| {
        let is_plain = digits == "0" || digits.starts_with(|c| ('1'..='9').contains(&c));
        (is_plain && !digits.contains(',')).then(|| digits.parse().unwrap_or(u32::MAX))
    };
    let (min, max) = match inner.split_once(',') {
        Some((min, "")) => (min, min),
        Some(both) => both,
        None => (inner, inner),
    };
    Some((count(min)?, count(max)?, inner.len() + 1))
}
