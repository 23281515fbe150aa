//! CEL's operators and conversions.

use std::cmp::Ordering;

use super::eval::Outcome;
use super::{EvalError, Value};

pub(super) fn ordered(arguments: &[Value], accept: fn(Ordering) -> bool) -> Outcome {
    let [a, b] = arguments else { return Err(EvalError::WrongType) };
    a.compare(b).map(|order| Value::Bool(accept(order))).ok_or(EvalError::WrongType)
}

/// Whole numbers stay whole and never wrap. Unlike in strict CEL they mix with doubles, because a
/// claim's JSON does not say which of the two it is.
pub(super) fn arithmetic(
    arguments: &[Value],
    whole: fn(i128, i128) -> Option<i128>,
    fractional: fn(f64, f64) -> f64,
) -> Outcome {
    let [a, b] = arguments else { return Err(EvalError::WrongType) };
    if let (Some(x), Some(y)) = (a.as_integer(), b.as_integer()) {
        let result = whole(x, y).ok_or(EvalError::OutOfRange)?;
        return if matches!((a, b), (Value::Uint(_), Value::Uint(_))) {
            unsigned(result)
        } else {
            signed(result)
        };
    }
    a.as_f64().zip(b.as_f64()).map(|(x, y)| Value::Double(fractional(x, y))).ok_or(EvalError::WrongType)
}

fn signed(number: i128) -> Outcome {
    number.try_into().map(Value::Int).map_err(|_| EvalError::OutOfRange)
}

fn unsigned(number: i128) -> Outcome {
    number.try_into().map(Value::Uint).map_err(|_| EvalError::OutOfRange)
}

pub(super) fn add(arguments: &[Value]) -> Outcome {
    use Value::{Bytes, Duration, List, String, Timestamp};
    match arguments {
        [String(a), String(b)] => Ok([&**a, &**b].concat().into()),
        [Bytes(a), Bytes(b)] => Ok(Bytes([&**a, &**b].concat().into())),
        [List(a), List(b)] => Ok(List(a.iter().chain(b.iter()).cloned().collect())),
        [Timestamp(a), Duration(b)] | [Duration(b), Timestamp(a)] => {
            a.checked_add(*b).map(Timestamp).ok_or(EvalError::OutOfRange)
        }
        [Duration(a), Duration(b)] => a.checked_add(*b).map(Duration).ok_or(EvalError::OutOfRange),
        _ => arithmetic(arguments, i128::checked_add, |a, b| a + b),
    }
}

pub(super) fn subtract(arguments: &[Value]) -> Outcome {
    use Value::{Duration, Timestamp};
    match arguments {
        [Timestamp(a), Duration(b)] => a.checked_sub(*b).map(Timestamp).ok_or(EvalError::OutOfRange),
        [Timestamp(a), Timestamp(b)] | [Duration(a), Duration(b)] => {
            a.checked_sub(*b).map(Duration).ok_or(EvalError::OutOfRange)
        }
        _ => arithmetic(arguments, i128::checked_sub, |a, b| a - b),
    }
}

pub(super) fn negate(arguments: &[Value]) -> Outcome {
    match arguments {
        [Value::Int(number)] => signed(-i128::from(*number)),
        [Value::Double(number)] => Ok(Value::Double(-number)),
        _ => Err(EvalError::WrongType),
    }
}

pub(super) fn not(arguments: &[Value]) -> Outcome {
    match arguments {
        [Value::Bool(value)] => Ok(Value::Bool(!value)),
        _ => Err(EvalError::WrongType),
    }
}

pub(super) fn is_in(arguments: &[Value]) -> Outcome {
    match arguments {
        [item, Value::List(items)] => Ok(Value::Bool(items.contains(item))),
        [key, Value::Map(map)] => Ok(Value::Bool(key.as_str().is_some_and(|key| map.contains_key(key)))),
        _ => Err(EvalError::WrongType),
    }
}

pub(super) fn size(arguments: &[Value]) -> Outcome {
    let size = match arguments {
        [Value::String(text)] => text.chars().count(),
        [Value::Bytes(bytes)] => bytes.len(),
        [Value::List(items)] => items.len(),
        [Value::Map(map)] => map.len(),
        _ => return Err(EvalError::WrongType),
    };
    Ok(Value::Int(size as i64))
}

fn whole_number(arguments: &[Value]) -> Result<i128, EvalError> {
    match arguments {
        [Value::Double(number)] if number.is_finite() => Ok(*number as i128),
        [Value::String(text)] => text.parse().map_err(|_| EvalError::OutOfRange),
        [Value::Timestamp(nanos)] => Ok(nanos.div_euclid(1_000_000_000).into()),
        [other] => other.as_integer().ok_or(EvalError::WrongType),
        _ => Err(EvalError::WrongType),
    }
}

pub(super) fn to_int(arguments: &[Value]) -> Outcome {
    signed(whole_number(arguments)?)
}

pub(super) fn to_uint(arguments: &[Value]) -> Outcome {
    unsigned(whole_number(arguments)?)
}

pub(super) fn to_double(arguments: &[Value]) -> Outcome {
    match arguments {
        [Value::String(text)] => text.parse().map(Value::Double).map_err(|_| EvalError::OutOfRange),
        [other] => other.as_f64().map(Value::Double).ok_or(EvalError::WrongType),
        _ => Err(EvalError::WrongType),
    }
}

pub(super) fn to_bool(arguments: &[Value]) -> Outcome {
    match arguments {
        [Value::Bool(value)] => Ok(Value::Bool(*value)),
        [Value::String(text)] => match &**text {
            "true" | "True" | "TRUE" | "t" | "1" => Ok(Value::Bool(true)),
            "false" | "False" | "FALSE" | "f" | "0" => Ok(Value::Bool(false)),
            _ => Err(EvalError::OutOfRange),
        },
        _ => Err(EvalError::WrongType),
    }
}

pub(super) fn to_string(arguments: &[Value]) -> Outcome {
    match arguments {
        [Value::Bytes(bytes)] => str::from_utf8(bytes).map(Value::from).map_err(|_| EvalError::OutOfRange),
        [Value::Null | Value::List(_) | Value::Map(_) | Value::Optional(_) | Value::Type(_)] => {
            Err(EvalError::WrongType)
        }
        [scalar] => Ok(scalar.text().as_ref().into()),
        _ => Err(EvalError::WrongType),
    }
}

pub(super) fn to_bytes(arguments: &[Value]) -> Outcome {
    match arguments {
        [Value::String(text)] => Ok(Value::Bytes(text.as_bytes().into())),
        [bytes @ Value::Bytes(_)] => Ok(bytes.clone()),
        _ => Err(EvalError::WrongType),
    }
}
