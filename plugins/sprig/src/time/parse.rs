//! Reads a time in a layout.

use std::ops::RangeInclusive;

use kitbag_gotmpl::{Error, Result};

use super::duration::SECOND;
use super::instant::{Time, Zone};
use super::layout::{self, Element, MONTHS, WEEKDAYS};

pub(super) fn parse(layout: &str, text: &str) -> Result<Time> {
    let invalid =
        |cause: &str| Error::new(format_args!("parsing time {text:?} as {layout:?}: {cause}"));
    let mut parser = Parser {
        rest: text,
        ..Parser::default()
    };
    let mut elements = layout::elements(layout).peekable();
    while let Some((element, spelling)) = elements.next() {
        // A run of spaces in the layout stands for any run of them.
        while spelling == " " && elements.next_if(|next| next.1 == " ").is_some() {}
        let rest = parser.rest;
        if parser.element(element, spelling).is_none() {
            return Err(invalid(&format!("cannot parse {rest:?} as {spelling:?}")));
        }
        // Seconds may have a fraction that the layout does not show.
        let next = || {
            elements
                .clone()
                .map(|next| next.0)
                .find(|&next| next != Element::Literal)
        };
        if element == Element::Second && next() != Some(Element::Fraction) {
            parser.fraction(usize::MAX);
        }
    }
    if !parser.rest.is_empty() {
        return Err(invalid(&format!("extra text: {:?}", parser.rest)));
    }
    parser.finish().ok_or_else(|| invalid("day out of range"))
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    year: i64,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    hour: i64,
    minute: i64,
    second: i64,
    nanos: i64,
    afternoon: Option<bool>,
    offset: Option<i64>,
    zone: &'a str,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, prefix: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(prefix)?;
        Some(())
    }

    fn take(&mut self, most: usize, wanted: fn(&u8) -> bool) -> &'a str {
        let len = self.rest.bytes().take(most).take_while(wanted).count();
        let taken;
        (taken, self.rest) = self.rest.split_at(len);
        taken
    }

    /// Up to `most` digits, and all of them if the spelling has a leading zero.
    fn number(&mut self, spelling: &str, most: usize, range: RangeInclusive<i64>) -> Option<i64> {
        self.take(spelling.matches('_').count(), |&byte| byte == b' ');
        let digits = self.take(most, u8::is_ascii_digit);
        let complete = digits.len() == most || !spelling.starts_with('0');
        digits
            .parse()
            .ok()
            .filter(|number| complete && range.contains(number))
    }

    fn name(&mut self, names: &[&str], spelling: &str) -> Option<i64> {
        (0..).zip(names).find_map(|(index, name)| {
            let name = if spelling.len() == 3 {
                &name[..3]
            } else {
                name
            };
            let (found, rest) = self.rest.split_at_checked(name.len())?;
            found.eq_ignore_ascii_case(name).then(|| self.rest = rest)?;
            Some(index)
        })
    }

    fn element(&mut self, element: Element, spelling: &str) -> Option<()> {
        match element {
            Element::Literal if spelling == " " => {
                let spaces = self.take(usize::MAX, |&byte| byte == b' ');
                (!spaces.is_empty() || self.rest.is_empty()).then_some(())?;
            }
            Element::Literal => self.eat(spelling)?,
            Element::Year => self.year = self.number("0", 4, 0..=9999)?,
            Element::ShortYear => self.year = 1969 + (self.number("0", 2, 0..=99)? + 31) % 100,
            Element::MonthName => self.month = Some(self.name(&MONTHS, spelling)? + 1),
            Element::Month => self.month = Some(self.number(spelling, 2, 1..=12)?),
            Element::WeekdayName => self.name(&WEEKDAYS, spelling).map(drop)?,
            Element::Day => self.day = Some(self.number(spelling, 2, 0..=99)?),
            Element::DayOfYear => self.day_of_year = Some(self.number(spelling, 3, 1..=366)?),
            Element::Hour => self.hour = self.number(spelling, 2, 0..=23)?,
            Element::Hour12 => self.hour = self.number(spelling, 2, 0..=12)?,
            Element::Minute => self.minute = self.number(spelling, 2, 0..=59)?,
            Element::Second => self.second = self.number(spelling, 2, 0..=59)?,
            Element::Fraction if spelling.ends_with('9') => drop(self.fraction(usize::MAX)),
            Element::Fraction => {
                let digits = spelling.len() - 1;
                (self.fraction(digits)? == digits).then_some(())?;
            }
            Element::Meridiem => {
                let afternoon = self.eat(spelling).is_some();
                if !afternoon {
                    self.eat(if spelling == "PM" { "AM" } else { "am" })?;
                }
                self.afternoon = Some(afternoon);
            }
            Element::ZoneName => self.zone_name()?,
            Element::Offset => self.offset(spelling)?,
        }
        Some(())
    }

    /// Reads a point and at most `most` digits, and gives their count.
    fn fraction(&mut self, most: usize) -> Option<usize> {
        let after_point = self.rest.strip_prefix(['.', ',']);
        self.rest = after_point.filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
        let digits = self.take(most, u8::is_ascii_digit);
        self.nanos = format!("{digits:0<9.9}").parse().ok()?;
        Some(digits.len())
    }

    fn offset(&mut self, spelling: &str) -> Option<()> {
        if spelling.starts_with('Z') && self.eat("Z").is_some() {
            self.zone = "UTC";
            return Some(());
        }
        let sign = self
            .eat("+")
            .map(|()| 1)
            .or_else(|| self.eat("-").map(|()| -1))?;
        let (fields, separator) = layout::offset_shape(spelling);
        let mut seconds = self.number("0", 2, 0..=24)? * 3600;
        for unit in [60, 1].into_iter().take(fields - 1) {
            self.eat(separator)?;
            seconds += self.number("0", 2, 0..=60)? * unit;
        }
        self.offset = Some(sign * seconds);
        Some(())
    }

    /// An abbreviation says nothing of the offset, so Go keeps it as a mere label.
    fn zone_name(&mut self) -> Option<()> {
        let start = self.rest;
        let most = if start.starts_with("UTC") { 3 } else { 6 };
        let letters = self.take(most, u8::is_ascii_uppercase);
        if matches!(letters, "" | "GMT") && self.eat("+").or_else(|| self.eat("-")).is_some() {
            let hours: u32 = self.take(usize::MAX, u8::is_ascii_digit).parse().ok()?;
            (hours <= 23).then_some(())?;
        } else {
            let plausible = matches!(
                letters.as_bytes(),
                [_, _, _] | [_, _, _, b'T'] | [_, _, _, _, b'T']
            );
            (plausible || letters == "WITA").then_some(())?;
        }
        self.zone = &start[..start.len() - self.rest.len()];
        Some(())
    }

    fn finish(self) -> Option<Time> {
        let midnight = match self.day_of_year {
            Some(day) => Time::from_date(self.year, 1, day),
            None => Time::from_date(self.year, self.month.unwrap_or(1), self.day.unwrap_or(1)),
        };
        let date = midnight.civil();
        let agrees = date.year == self.year
            && self
                .month
                .is_none_or(|month| month == i64::from(date.clock.month()))
            && self
                .day
                .is_none_or(|day| day == i64::from(date.clock.day()));
        let hour = match (self.afternoon, self.hour) {
            (Some(true), hour @ ..12) => hour + 12,
            (Some(false), 12) => 0,
            (_, hour) => hour,
        };
        let offset = self.offset.filter(|_| self.zone != "UTC").unwrap_or(0);
        let name = if offset == 0 && self.zone.is_empty() {
            "UTC"
        } else {
            self.zone
        };
        let seconds = hour * 3600 + self.minute * 60 + self.second - offset;
        let time = midnight.plus((seconds * SECOND + self.nanos).into());
        agrees.then(|| time.in_zone(Zone::Fixed(offset as i32, name.to_owned())))
    }
}
