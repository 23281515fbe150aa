//! CEL's timestamps and durations. There is no time zone database in the module, so zones are offsets.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::eval::Outcome;
use super::{EvalError, Value};

pub(super) const SECOND: i64 = 1_000_000_000;
pub(super) const MILLISECOND: i64 = 1_000_000;
pub(super) const MINUTE: i64 = 60 * SECOND;
pub(super) const HOUR: i64 = 60 * MINUTE;

/// The nanoseconds in a text such as `1h30m`, `1.5s` or `500ms`. A `d` is 24 hours.
pub fn parse_duration(text: &str) -> Option<i64> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text;
    let mut total: i64 = 0;
    loop {
        let (number, tail) = rest.split_at_checked(rest.find(|c| !is_numeric(c))?)?;
        let (unit, tail) = tail.split_at_checked(tail.find(is_numeric).unwrap_or(tail.len()))?;
        let unit = match unit {
            "ns" => 1,
            "us" => 1_000,
            "ms" => MILLISECOND,
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            "d" => 24 * HOUR,
            _ => return None,
        };
        let nanos = match number.parse::<i64>() {
            Ok(whole) => whole.checked_mul(unit)?,
            Err(_) => i64::try_from((number.parse::<f64>().ok()? * unit as f64).round() as i128).ok()?,
        };
        total = total.checked_add(nanos)?;
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

pub(super) fn format_duration(nanos: i64) -> String {
    format!("{}s", nanos as f64 / SECOND as f64)
}

pub(super) fn format_timestamp(nanos: i64) -> String {
    Timestamp::from_nanosecond(nanos.into()).map(|time| time.to_string()).unwrap_or_default()
}

/// Kuadrant's auth rules see the time as an object with these two fields.
pub(super) fn field(nanos: i64, name: &str) -> Option<Value> {
    match name {
        "seconds" => Some(Value::Int(nanos.div_euclid(SECOND))),
        "nanos" => Some(Value::Int(nanos.rem_euclid(SECOND))),
        _ => None,
    }
}

pub(super) fn to_duration(arguments: &[Value]) -> Outcome {
    let nanos = match arguments {
        [Value::Duration(nanos)] => Some(*nanos),
        [Value::String(text)] => match text.strip_prefix('-') {
            Some(magnitude) => parse_duration(magnitude).map(|nanos| -nanos),
            None => parse_duration(text),
        },
        _ => return Err(EvalError::WrongType),
    };
    nanos.map(Value::Duration).ok_or(EvalError::OutOfRange)
}

pub(super) fn to_timestamp(arguments: &[Value]) -> Outcome {
    let nanos = match arguments {
        [Value::Timestamp(nanos)] => Some(*nanos),
        [Value::Int(seconds)] => seconds.checked_mul(SECOND),
        [Value::String(text)] => {
            text.parse().ok().and_then(|time: Timestamp| time.as_nanosecond().try_into().ok())
        }
        _ => return Err(EvalError::WrongType),
    };
    nanos.map(Value::Timestamp).ok_or(EvalError::OutOfRange)
}

/// `UTC`, or an offset such as `+05:30`.
pub(super) fn zone(name: &str) -> Option<Offset> {
    if name == "UTC" {
        return Some(Offset::UTC);
    }
    let (hours, minutes) = name.trim_start_matches(['+', '-']).split_once(':')?;
    let seconds = i32::from(hours.parse::<u8>().ok()?) * 3600 + i32::from(minutes.parse::<u8>().ok()?) * 60;
    Offset::from_seconds(if name.starts_with('-') { -seconds } else { seconds }).ok()
}

/// A part of a timestamp's date or time of day.
pub(super) fn calendar(arguments: &[Value], part: fn(DateTime) -> i16) -> Outcome {
    let (nanos, offset) = match arguments {
        [Value::Timestamp(nanos)] => (*nanos, Offset::UTC),
        [Value::Timestamp(nanos), Value::String(name)] => (*nanos, zone(name).ok_or(EvalError::OutOfRange)?),
        _ => return Err(EvalError::WrongType),
    };
    let time = Timestamp::from_nanosecond(nanos.into()).map_err(|_| EvalError::OutOfRange)?;
    Ok(Value::Int(part(offset.to_datetime(time)).into()))
}

/// As [`calendar`], or a duration in whole `unit`s.
pub(super) fn clock(arguments: &[Value], unit: i64, part: fn(DateTime) -> i16) -> Outcome {
    match arguments {
        [Value::Duration(nanos)] => Ok(Value::Int(nanos / unit)),
        _ => calendar(arguments, part),
    }
}
