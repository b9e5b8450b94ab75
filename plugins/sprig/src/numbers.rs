//! Conversions, arithmetic and sequences. Integers wrap around, as in Go.

use std::num::IntErrorKind;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use kitbag_gotmpl::Param::{Any, Float, Int, String};
use kitbag_gotmpl::{Context, Error, Function, List, Result, Value, types};

use crate::cast::{self, float, int};
use crate::limits::{MAX_ITEMS, bounded};

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("int", &[Any], |_, a| Ok(Value::Int(int(&a[0])))),
    Function::new("int64", &[Any], |_, a| Ok(Value::Int64(int(&a[0])))),
    Function::new("float64", &[Any], |_, a| Ok(float(&a[0]).into())),
    Function::new("atoi", &[String], |_, a| Ok(Value::Int(parse_decimal(&a[0].as_text()?)))),
    Function::new("toDecimal", &[Any], to_decimal),
    Function::new("add1", &[Any], |_, a| Ok(Value::Int64(int(&a[0]).wrapping_add(1)))),
    Function::variadic("add", &[], Any, |_, a| integers(a, i64::wrapping_add)),
    Function::new("sub", &[Any, Any], |_, a| integers(a, i64::wrapping_sub)),
    Function::variadic("mul", &[Any], Any, |_, a| integers(a, i64::wrapping_mul)),
    Function::new("div", &[Any, Any], |_, a| divide(a, i64::wrapping_div)),
    Function::new("mod", &[Any, Any], |_, a| divide(a, i64::wrapping_rem)),
    Function::variadic("max", &[Any], Any, |_, a| integers(a, i64::max)),
    Function::variadic("biggest", &[Any], Any, |_, a| integers(a, i64::max)),
    Function::variadic("min", &[Any], Any, |_, a| integers(a, i64::min)),
    Function::new("add1f", &[Any], |_, a| decimals(&[a[0].clone(), Value::Int(1)], |a, b| Some(a + b))),
    Function::variadic("addf", &[], Any, |_, a| decimals(a, |a, b| Some(a + b))),
    Function::variadic("subf", &[Any], Any, |_, a| decimals(a, |a, b| Some(a - b))),
    Function::variadic("mulf", &[Any], Any, |_, a| decimals(a, |a, b| Some(a * b))),
    Function::variadic("divf", &[Any], Any, |_, a| decimals(a, quotient)),
    Function::variadic("maxf", &[Any], Any, |_, a| extreme(a, 1.0)),
    Function::variadic("minf", &[Any], Any, |_, a| extreme(a, -1.0)),
    Function::new("ceil", &[Any], |_, a| Ok(float(&a[0]).ceil().into())),
    Function::new("floor", &[Any], |_, a| Ok(float(&a[0]).floor().into())),
    Function::variadic("round", &[Any, Int], Float, round),
    Function::new("until", &[Int], |_, a| int_list(0, int(&a[0]), int(&a[0]).signum())),
    Function::new("untilStep", &[Int, Int, Int], |_, a| int_list(int(&a[0]), int(&a[1]), int(&a[2]))),
    Function::variadic("seq", &[], Int, seq),
];

/// `strconv.ParseInt` with its error ignored: 0 if malformed, and the nearest integer if too large.
pub(crate) fn parse_decimal(text: &str) -> i64 {
    text.parse::<i64>()
        .unwrap_or_else(|error| match error.kind() {
            IntErrorKind::PosOverflow => i64::MAX,
            IntErrorKind::NegOverflow => i64::MIN,
            _ => 0,
        })
}

fn to_decimal(_: &Context, args: &[Value]) -> Result<Value> {
    let octal = i64::from_str_radix(&cast::string(&args[0])?.text(), 8);
    Ok(Value::Int64(octal.unwrap_or(0)))
}

fn integers(args: &[Value], operation: fn(i64, i64) -> i64) -> Result<Value> {
    Ok(Value::Int64(
        args.iter().map(int).reduce(operation).unwrap_or(0),
    ))
}

fn divide(args: &[Value], operation: fn(i64, i64) -> i64) -> Result<Value> {
    if int(&args[1]) == 0 {
        return Err(Error::new("integer divide by zero"));
    }
    integers(args, operation)
}

/// Sprig computes in decimal, so `addf 0.1 0.2` is 0.3.
fn decimals(
    args: &[Value],
    operation: fn(BigDecimal, BigDecimal) -> Option<BigDecimal>,
) -> Result<Value> {
    let mut operands = args.iter().map(|arg| {
        let shortest = format!("{:e}", float(arg));
        let decimal = shortest.parse::<BigDecimal>();
        decimal.map_err(|_| Error::new(format_args!("cannot make a decimal from {shortest}")))
    });
    let first = operands.next().transpose()?.unwrap_or_default();
    let result = operands.try_fold(first, |result, operand| {
        operation(result, operand?).ok_or_else(|| Error::new("decimal division by 0"))
    })?;
    let (digits, scale) = result.into_bigint_and_scale();
    let nearest = format!("{digits}e{}", -scale).parse();
    nearest.map(Value::Float).map_err(Error::new)
}

fn quotient(a: BigDecimal, b: BigDecimal) -> Option<BigDecimal> {
    (!b.is_zero()).then(|| (a / b).with_scale_round(16, RoundingMode::HalfUp))
}

/// The greatest number, or with a `direction` of -1 the least. As in Go, NaN wins over all but
/// the infinity in that direction.
fn extreme(args: &[Value], direction: f64) -> Result<Value> {
    let numbers = args.iter().map(|arg| float(arg) * direction);
    let greatest = numbers.clone().max_by(f64::total_cmp).unwrap_or(0.0);
    Ok(Value::Float(match numbers.clone().any(f64::is_nan) {
        true if numbers.clone().any(|n| n == f64::INFINITY) => f64::INFINITY * direction,
        true => f64::NAN,
        false => greatest * direction,
    }))
}

fn round(_: &Context, args: &[Value]) -> Result<Value> {
    let scale = 10f64.powi(args[1].as_int()?.clamp(-400, 400) as i32);
    let scaled = scale * float(&args[0]);
    let up = scaled.fract() >= args.get(2).map_or(0.5, float);
    Ok((if up { scaled.ceil() } else { scaled.floor() } / scale).into())
}

/// From `start` up to but not including `stop`; nothing if the step leads away.
fn steps(start: i64, stop: i128, step: i64) -> Result<impl Iterator<Item = i64>> {
    let (distance, stride) = (stop - i128::from(start), i128::from(step));
    let count = match distance.signum() * stride.signum() {
        1 => distance.unsigned_abs().div_ceil(stride.unsigned_abs()) as i128,
        _ => 0,
    };
    let numbers = std::iter::successors(Some(start), move |number| number.checked_add(step));
    Ok(numbers.take(bounded(count, MAX_ITEMS)?))
}

fn int_list(start: i64, stop: i64, step: i64) -> Result<Value> {
    let items = steps(start, stop.into(), step)?.map(Value::Int);
    Ok(List::typed(&types::INTS, items.collect()).into())
}

fn seq(_: &Context, args: &[Value]) -> Result<Value> {
    let (start, step, end) = match args {
        [end] => (1, None, int(end)),
        [start, end] => (int(start), None, int(end)),
        [start, step, end] => (int(start), Some(int(step)), int(end)),
        _ => return Ok("".into()),
    };
    let direction = if end < start { -1 } else { 1 };
    let stop = i128::from(end) + i128::from(direction);
    let numbers = steps(start, stop, step.unwrap_or(direction))?;
    let words: Vec<_> = numbers.map(|number| number.to_string()).collect();
    Ok(words.join(" ").into())
}
