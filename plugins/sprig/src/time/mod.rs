//! Dates and durations. The local time zone is always UTC.

mod duration;
mod format;
mod instant;
mod layout;
mod methods;
mod parse;

use kitbag_gotmpl::Param::{self, Any, String};
use kitbag_gotmpl::{Context, Function, Result, Value};

use crate::numbers::parse_decimal;
use duration::{Duration, SECOND};
pub(crate) use instant::Time;
use instant::Zone;

const TIME: Param = Param::Of(&methods::TIME);

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("now", &[], |cx, _| Ok(Value::object(Time::now(cx)))),
    Function::new("date", &[String, Any], |cx, a| date(cx, &a[0].as_text()?, &a[1], "UTC")),
    Function::new("dateInZone", &[String, Any, String], date_in_zone),
    Function::new("date_in_zone", &[String, Any, String], date_in_zone),
    Function::new("htmlDate", &[Any], |cx, a| date(cx, "2006-01-02", &a[0], "UTC")),
    Function::new("htmlDateInZone", &[Any, String], |cx, a| date(cx, "2006-01-02", &a[0], &a[1].as_text()?)),
    Function::new("dateModify", &[String, TIME], modify_or_keep),
    Function::new("date_modify", &[String, TIME], modify_or_keep),
    Function::new("mustDateModify", &[String, TIME], modify),
    Function::new("must_date_modify", &[String, TIME], modify),
    Function::new("toDate", &[String, String], |cx, a| to_date(cx, a).or_else(|_| Ok(Value::object(Time::zero())))),
    Function::new("mustToDate", &[String, String], to_date),
    Function::new("unixEpoch", &[TIME], |_, a| Ok(a[0].as_object::<Time>()?.seconds().to_string().into())),
    Function::new("ago", &[Any], ago),
    Function::new("duration", &[Any], duration),
    Function::new("durationRound", &[Any], duration_round),
];

/// A time, or an integer of seconds since 1970. All else, even a float, means now.
fn time_of(context: &Context, value: &Value) -> Time {
    match (value.as_object::<Time>(), value.as_int()) {
        (Ok(time), _) => time.clone(),
        (_, Ok(seconds)) => Time::from_seconds(seconds, Zone::utc()),
        _ => Time::now(context),
    }
}

fn date(context: &Context, layout: &str, value: &Value, zone: &str) -> Result<Value> {
    let zone = Zone::named(zone).unwrap_or_else(Zone::utc);
    Ok(time_of(context, value).in_zone(zone).format(layout).into())
}

fn date_in_zone(context: &Context, args: &[Value]) -> Result<Value> {
    date(context, &args[0].as_text()?, &args[1], &args[2].as_text()?)
}

fn modify(_: &Context, args: &[Value]) -> Result<Value> {
    let change = Duration::parse(&args[0].as_text()?)?;
    Ok(Value::object(
        args[1].as_object::<Time>()?.plus(change.0.into()),
    ))
}

fn modify_or_keep(context: &Context, args: &[Value]) -> Result<Value> {
    modify(context, args).or_else(|_| Ok(args[1].clone()))
}

fn to_date(_: &Context, args: &[Value]) -> Result<Value> {
    parse::parse(&args[0].as_text()?, &args[1].as_text()?).map(Value::object)
}

fn ago(context: &Context, args: &[Value]) -> Result<Value> {
    let elapsed = Time::now(context).since(&time_of(context, &args[0]));
    Ok(elapsed.round(SECOND).to_string().into())
}

fn duration(_: &Context, args: &[Value]) -> Result<Value> {
    let seconds = match &args[0] {
        Value::String(text) => parse_decimal(&text.text()),
        Value::Int64(seconds) => *seconds,
        _ => 0,
    };
    Ok(Duration(seconds.wrapping_mul(SECOND)).to_string().into())
}

fn duration_round(context: &Context, args: &[Value]) -> Result<Value> {
    let duration = match (&args[0], args[0].as_object::<Time>()) {
        (Value::String(text), _) => Duration::parse(&text.text()).unwrap_or(Duration(0)),
        (Value::Int64(nanos), _) => Duration(*nanos),
        (_, Ok(time)) => Time::now(context).since(time),
        _ => Duration(0),
    };
    Ok(duration.in_largest_unit().into())
}
