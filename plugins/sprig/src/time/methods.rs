//! The methods that templates can call on times, durations, months and weekdays.

use std::cmp::Ordering;

use kitbag_gotmpl::Param::{self, Any, Int};
use kitbag_gotmpl::{Context, Error, Function, Kind, Object, Result, Type, Value};

use super::duration::{Duration, HOUR, MINUTE, SECOND};
use super::instant::{Civil, SECONDS_BEFORE_EPOCH, Time, Zone};
use super::layout::{MONTHS, WEEKDAYS};

pub(super) static TIME: Type = Type::new("time.Time", Kind::Struct).with_methods(&TIME_METHODS);
static OTHER: [Param; 1] = [Param::Of(&TIME)];

#[rustfmt::skip]
static TIME_METHODS: [Function; 27] = [
    Function::new("String", &[], string),
    Function::new("Format", &[Param::String], |_, a| Ok(time(a)?.format(&a[1].as_text()?).into())),
    Function::new("Unix", &[], |_, a| since_epoch(a, SECOND)),
    Function::new("UnixMilli", &[], |_, a| since_epoch(a, 1_000_000)),
    Function::new("UnixMicro", &[], |_, a| since_epoch(a, 1000)),
    Function::new("UnixNano", &[], |_, a| since_epoch(a, 1)),
    Function::new("UTC", &[], in_utc),
    Function::new("Local", &[], in_utc),
    Function::new("Year", &[], |_, a| part(a, |civil| civil.year)),
    Function::new("YearDay", &[], |_, a| part(a, |civil| civil.clock.day_of_year().into())),
    Function::new("Day", &[], |_, a| part(a, |civil| civil.clock.day().into())),
    Function::new("Hour", &[], |_, a| part(a, |civil| civil.clock.hour().into())),
    Function::new("Minute", &[], |_, a| part(a, |civil| civil.clock.minute().into())),
    Function::new("Second", &[], |_, a| part(a, |civil| civil.clock.second().into())),
    Function::new("Nanosecond", &[], |_, a| Ok(Value::Int(time(a)?.subsecond()))),
    Function::new("Month", &[], month),
    Function::new("Weekday", &[], weekday),
    Function::new("IsZero", &[], |_, a| Ok((time(a)?.nanos == Time::zero().nanos).into())),
    Function::new("Compare", &OTHER, |_, a| Ok(Value::Int(order(a)? as i64))),
    Function::new("Before", &OTHER, |_, a| Ok(order(a)?.is_lt().into())),
    Function::new("After", &OTHER, |_, a| Ok(order(a)?.is_gt().into())),
    Function::new("Equal", &OTHER, |_, a| Ok(order(a)?.is_eq().into())),
    Function::new("Sub", &OTHER, |_, a| Ok(Value::object(time(a)?.since(a[1].as_object()?)))),
    Function::new("Add", &[Any], |_, a| Ok(Value::object(time(a)?.plus(nanos(&a[1])?.into())))),
    Function::new("AddDate", &[Int, Int, Int], add_date),
    Function::new("Truncate", &[Any], |_, a| snap(a, 0)),
    Function::new("Round", &[Any], |_, a| snap(a, nanos(&a[1])? / 2)),
];

#[rustfmt::skip]
static DURATION: Type = Type::new("time.Duration", Kind::Int64).with_methods(&[
    Function::new("String", &[], string),
    Function::new("Hours", &[], |_, a| in_units(a, HOUR)),
    Function::new("Minutes", &[], |_, a| in_units(a, MINUTE)),
    Function::new("Seconds", &[], |_, a| in_units(a, SECOND)),
    Function::new("Milliseconds", &[], |_, a| Ok(Value::Int64(nanos(&a[0])? / 1_000_000))),
    Function::new("Microseconds", &[], |_, a| Ok(Value::Int64(nanos(&a[0])? / 1000))),
    Function::new("Nanoseconds", &[], |_, a| Ok(Value::Int64(nanos(&a[0])?))),
    Function::new("Abs", &[], |_, a| Ok(Value::object(Duration(nanos(&a[0])?.saturating_abs())))),
    Function::new("Round", &[Any], |_, a| Ok(Value::object(Duration(nanos(&a[0])?).round(nanos(&a[1])?)))),
    Function::new("Truncate", &[Any], truncate_duration),
]);

static NAMED: [Function; 1] = [Function::new("String", &[], string)];
static MONTH: Type = Type::new("time.Month", Kind::Int).with_methods(&NAMED);
static WEEKDAY: Type = Type::new("time.Weekday", Kind::Int).with_methods(&NAMED);

impl Object for Time {
    fn type_of(&self) -> &'static Type {
        &TIME
    }

    fn string(&self) -> Option<String> {
        Some(self.format("2006-01-02 15:04:05.999999999 -0700 MST"))
    }

    fn json(&self) -> Option<Value> {
        Some(self.format("2006-01-02T15:04:05.999999999Z07:00").into())
    }
}

impl Object for Duration {
    fn type_of(&self) -> &'static Type {
        &DURATION
    }

    fn string(&self) -> Option<String> {
        Some(self.to_string())
    }

    fn integer(&self) -> Option<i64> {
        Some(self.0)
    }
}

/// A month or a weekday: a number that prints as a name.
#[derive(Debug)]
struct Named(&'static Type, i8, &'static str);

impl Object for Named {
    fn type_of(&self) -> &'static Type {
        self.0
    }

    fn string(&self) -> Option<String> {
        Some(self.2.to_owned())
    }

    fn integer(&self) -> Option<i64> {
        Some(self.1.into())
    }
}

fn time(args: &[Value]) -> Result<&Time> {
    args[0].as_object()
}

/// A duration, or a number that stands for one.
fn nanos(value: &Value) -> Result<i64> {
    match value {
        Value::Float(constant) if constant.fract() == 0.0 => Ok(*constant as i64),
        _ => value
            .as_object::<Duration>()
            .map(|d| d.0)
            .or_else(|_| value.as_int()),
    }
}

fn string(_: &Context, args: &[Value]) -> Result<Value> {
    crate::cast::string(&args[0]).map(Value::String)
}

fn since_epoch(args: &[Value], unit: i64) -> Result<Value> {
    Ok(Value::Int64(
        time(args)?.nanos.div_euclid(unit.into()) as i64
    ))
}

fn in_utc(_: &Context, args: &[Value]) -> Result<Value> {
    Ok(Value::object(time(args)?.in_zone(Zone::utc())))
}

fn part(args: &[Value], pick: fn(Civil) -> i64) -> Result<Value> {
    Ok(Value::Int(pick(time(args)?.civil())))
}

fn month(_: &Context, args: &[Value]) -> Result<Value> {
    let month = time(args)?.civil().clock.month();
    Ok(Value::object(Named(
        &MONTH,
        month,
        MONTHS[month as usize - 1],
    )))
}

fn weekday(_: &Context, args: &[Value]) -> Result<Value> {
    let day = time(args)?.civil().clock.weekday().to_sunday_zero_offset();
    Ok(Value::object(Named(&WEEKDAY, day, WEEKDAYS[day as usize])))
}

fn order(args: &[Value]) -> Result<Ordering> {
    Ok(time(args)?.nanos.cmp(&time(&args[1..])?.nanos))
}

fn add_date(_: &Context, args: &[Value]) -> Result<Value> {
    let Civil { year, clock, .. } = time(args)?.civil();
    let small = |number: i64| i32::try_from(number).map(i64::from).map_err(Error::new);
    let change = |index: usize| small(args[index].as_int()?);
    let (year, month, day) = (small(year)?, clock.month().into(), clock.day().into());
    let before = Time::from_date(year, month, day);
    let after = Time::from_date(year + change(1)?, month + change(2)?, day + change(3)?);
    Ok(Value::object(time(args)?.plus(after.nanos - before.nanos)))
}

/// Adds `bias`, and goes back to a multiple of the unit, counted from the year 1.
fn snap(args: &[Value], bias: i64) -> Result<Value> {
    let unit = nanos(&args[1])?;
    if unit <= 0 {
        return Ok(args[0].clone());
    }
    let biased = time(args)?.plus(bias.into());
    let absolute = biased.nanos + i128::from(SECONDS_BEFORE_EPOCH) * i128::from(SECOND);
    Ok(Value::object(
        biased.plus(-absolute.rem_euclid(unit.into())),
    ))
}

fn in_units(args: &[Value], unit: i64) -> Result<Value> {
    let nanos = nanos(&args[0])?;
    Ok(((nanos / unit) as f64 + (nanos % unit) as f64 / unit as f64).into())
}

fn truncate_duration(_: &Context, args: &[Value]) -> Result<Value> {
    let (duration, unit) = (nanos(&args[0])?, nanos(&args[1])?.max(1));
    Ok(Value::object(Duration(duration - duration % unit)))
}
