//! Writes a time in a layout.

use super::instant::{Civil, Time};
use super::layout::{self, Element, MONTHS, WEEKDAYS};

impl Time {
    pub fn format(&self, layout: &str) -> String {
        let civil = self.civil();
        let pieces = layout::elements(layout).map(|(element, spelling)| match element {
            Element::Fraction => fraction(self.subsecond(), spelling),
            _ => piece(&civil, element, spelling),
        });
        pieces.collect()
    }
}

fn piece(civil: &Civil, element: Element, spelling: &str) -> String {
    let (clock, width) = (civil.clock, spelling.len());
    let name = |name: &str| name[..if width == 3 { 3 } else { name.len() }].to_owned();
    let number: i64 = match element {
        Element::Literal | Element::Fraction => return spelling.to_owned(),
        Element::MonthName => return name(MONTHS[clock.month() as usize - 1]),
        Element::WeekdayName => {
            return name(WEEKDAYS[clock.weekday().to_sunday_zero_offset() as usize]);
        }
        Element::Meridiem if clock.hour() >= 12 => return spelling.to_owned(),
        Element::Meridiem => return spelling.replace('P', "A").replace('p', "a"),
        Element::ZoneName if civil.zone.is_empty() => return offset(civil.offset, "-0700"),
        Element::ZoneName => return civil.zone.clone(),
        Element::Offset => return offset(civil.offset, spelling),
        Element::Year if civil.year < 0 => return format!("-{:04}", -civil.year),
        Element::Year => civil.year,
        Element::ShortYear => civil.year.max(0) % 100,
        Element::Month => clock.month().into(),
        Element::Day => clock.day().into(),
        Element::DayOfYear => clock.day_of_year().into(),
        Element::Hour => clock.hour().into(),
        Element::Hour12 => ((clock.hour() + 11) % 12 + 1).into(),
        Element::Minute => clock.minute().into(),
        Element::Second => clock.second().into(),
    };
    if spelling.starts_with('_') {
        format!("{number:width$}")
    } else {
        format!("{number:0width$}")
    }
}

fn fraction(nanos: i64, spelling: &str) -> String {
    let mut text = format!("{}{nanos:09}", &spelling[..1]);
    text.truncate(spelling.len());
    if spelling.ends_with('9') {
        return text.trim_end_matches(['0', '.', ',']).to_owned();
    }
    text
}

fn offset(seconds: i32, spelling: &str) -> String {
    if seconds == 0 && spelling.starts_with('Z') {
        return "Z".into();
    }
    let (fields, separator) = layout::offset_shape(spelling);
    let size = seconds.abs();
    let numbers = [size / 3600, size / 60 % 60, size % 60].map(|number| format!("{number:02}"));
    let sign = if seconds < 0 { '-' } else { '+' };
    format!("{sign}{}", numbers[..fields].join(separator))
}
