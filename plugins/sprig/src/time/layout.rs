//! Go's layouts, which show how `Mon Jan 2 15:04:05 MST 2006` would be written.

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Element {
    Literal,
    Year,
    ShortYear,
    MonthName,
    Month,
    WeekdayName,
    Day,
    DayOfYear,
    Hour,
    Hour12,
    Minute,
    Second,
    /// `.000` keeps trailing zeros and `.999` drops them.
    Fraction,
    Meridiem,
    ZoneName,
    /// Spelt with `Z` if UTC is to be written so.
    Offset,
}

/// Where one spelling starts another, the longer comes first.
#[rustfmt::skip]
const SPELLINGS: &[(Element, &[&str])] = &[
    (Element::MonthName, &["January", "Jan"]),
    (Element::WeekdayName, &["Monday", "Mon"]),
    (Element::ZoneName, &["MST"]),
    (Element::Year, &["2006"]),
    (Element::ShortYear, &["06"]),
    (Element::Hour, &["15"]),
    (Element::Month, &["01", "1"]),
    (Element::Day, &["02", "_2", "2"]),
    (Element::DayOfYear, &["002", "__2"]),
    (Element::Hour12, &["03", "3"]),
    (Element::Minute, &["04", "4"]),
    (Element::Second, &["05", "5"]),
    (Element::Meridiem, &["PM", "pm"]),
    (Element::Offset, &["-070000", "-07:00:00", "-0700", "-07:00", "-07"]),
    (Element::Offset, &["Z070000", "Z07:00:00", "Z0700", "Z07:00", "Z07"]),
];

/// Each element of a layout with its spelling. A literal is one character.
pub(super) fn elements(mut layout: &str) -> impl Iterator<Item = (Element, &str)> + Clone {
    std::iter::from_fn(move || {
        let literal = (Element::Literal, layout.chars().next()?.len_utf8());
        let (element, len) = fraction(layout)
            .or_else(|| named(layout))
            .unwrap_or(literal);
        let spelling;
        (spelling, layout) = layout.split_at(len);
        Some((element, spelling))
    })
}

fn fraction(layout: &str) -> Option<(Element, usize)> {
    let digits = layout.strip_prefix(['.', ','])?;
    let digit = digits.chars().next().filter(|c| matches!(c, '0' | '9'))?;
    let rest = digits.trim_start_matches(digit);
    let ends = !rest.starts_with(|c: char| c.is_ascii_digit());
    ends.then_some((Element::Fraction, layout.len() - rest.len()))
}

fn named(layout: &str) -> Option<(Element, usize)> {
    let fits = |spelling: &&&str| match (**spelling, layout.strip_prefix(**spelling)) {
        ("Jan" | "Mon", Some(rest)) => !rest.starts_with(|c: char| c.is_ascii_lowercase()),
        ("_2", Some(rest)) => !rest.starts_with("006"),
        (_, rest) => rest.is_some(),
    };
    let mut elements = SPELLINGS.iter();
    elements.find_map(|(element, spellings)| Some((*element, spellings.iter().find(fits)?.len())))
}

/// How many of hours, minutes and seconds an offset's spelling has, and what stands between them.
pub(super) fn offset_shape(spelling: &str) -> (usize, &'static str) {
    let fields = spelling.bytes().filter(u8::is_ascii_digit).count() / 2;
    (fields, if spelling.contains(':') { ":" } else { "" })
}
