//! CEL's string functions. Positions count code points.

use super::budget::{BYTES_PER_STEP, MAX_STEPS};
use super::eval::Outcome;
use super::{EvalError, Value};

pub(super) fn test(arguments: &[Value], holds: fn(&str, &str) -> bool) -> Outcome {
    let [Value::String(text), Value::String(part)] = arguments else { return Err(EvalError::WrongType) };
    Ok(Value::Bool(holds(text, part)))
}

pub(super) fn transform(arguments: &[Value], change: fn(&str) -> String) -> Outcome {
    let [Value::String(text)] = arguments else { return Err(EvalError::WrongType) };
    Ok(change(text).into())
}

/// The byte at which the code point at `position` starts. The end of the text counts as a position.
fn offset(text: &str, position: &Value) -> Result<usize, EvalError> {
    let position = position.as_integer().ok_or(EvalError::WrongType)?;
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    usize::try_from(position).ok().and_then(|position| offsets.nth(position)).ok_or(EvalError::OutOfRange)
}

fn position(text: &str, offset: Option<usize>) -> Value {
    Value::Int(
        offset.and_then(|offset| text.get(..offset)).map_or(-1, |before| before.chars().count() as i64),
    )
}

/// The optional last argument of `replace` and `split`; absent or negative means no limit.
fn count(argument: &[Value]) -> Result<usize, EvalError> {
    let Some(count) = argument.first() else { return Ok(usize::MAX) };
    Ok(count.as_integer().ok_or(EvalError::WrongType)?.try_into().unwrap_or(usize::MAX))
}

/// Refuses to build a text that the step budget could not pay for anyway.
fn check_growth(pieces: usize, piece_length: usize) -> Result<(), EvalError> {
    if pieces.saturating_mul(piece_length) / BYTES_PER_STEP > MAX_STEPS {
        Err(EvalError::TooCostly)
    } else {
        Ok(())
    }
}

pub(super) fn char_at(arguments: &[Value]) -> Outcome {
    let [Value::String(text), position] = arguments else { return Err(EvalError::WrongType) };
    let rest = text.get(offset(text, position)?..).unwrap_or_default();
    Ok(rest.chars().take(1).collect::<String>().into())
}

pub(super) fn index_of(arguments: &[Value]) -> Outcome {
    let [Value::String(text), Value::String(part), from @ ..] = arguments else {
        return Err(EvalError::WrongType);
    };
    let start = from.first().map_or(Ok(0), |from| offset(text, from))?;
    Ok(position(text, text.get(start..).and_then(|rest| rest.find(&**part)).map(|found| start + found)))
}

pub(super) fn last_index_of(arguments: &[Value]) -> Outcome {
    let [Value::String(text), Value::String(part), from @ ..] = arguments else {
        return Err(EvalError::WrongType);
    };
    let latest_start = from.first().map_or(Ok(text.len()), |from| offset(text, from))?;
    let end = text.floor_char_boundary(latest_start + part.len());
    Ok(position(text, text.get(..end).and_then(|head| head.rfind(&**part))))
}

pub(super) fn substring(arguments: &[Value]) -> Outcome {
    let [Value::String(text), start, end @ ..] = arguments else { return Err(EvalError::WrongType) };
    let end = end.first().map_or(Ok(text.len()), |end| offset(text, end))?;
    text.get(offset(text, start)?..end).map(Value::from).ok_or(EvalError::OutOfRange)
}

pub(super) fn replace(arguments: &[Value]) -> Outcome {
    let [Value::String(text), Value::String(old), Value::String(new), limit @ ..] = arguments else {
        return Err(EvalError::WrongType);
    };
    let limit = count(limit)?;
    check_growth(text.matches(&**old).take(limit).count(), new.len())?;
    Ok(text.replacen(&**old, new, limit).into())
}

pub(super) fn split(arguments: &[Value]) -> Outcome {
    let [Value::String(text), Value::String(separator), limit @ ..] = arguments else {
        return Err(EvalError::WrongType);
    };
    let limit = count(limit)?;
    let parts: Vec<Value> = if separator.is_empty() {
        text.split_inclusive(|_| true).take(limit.min(MAX_STEPS)).map(Value::from).collect()
    } else {
        text.splitn(limit.min(MAX_STEPS), &**separator).map(Value::from).collect()
    };
    Ok(Value::List(parts.into()))
}

pub(super) fn join(arguments: &[Value]) -> Outcome {
    let [Value::List(items), separator @ ..] = arguments else { return Err(EvalError::WrongType) };
    let separator = separator.first().map_or(Some(""), Value::as_str).ok_or(EvalError::WrongType)?;
    check_growth(items.len(), separator.len())?;
    let parts: Option<Vec<&str>> = items.iter().map(Value::as_str).collect();
    Ok(parts.ok_or(EvalError::WrongType)?.join(separator).into())
}

/// `%s`, `%d`, `%f` and `%e` with an optional precision, `%x`, `%X`, `%o`, `%b` and `%%`.
pub(super) fn format(arguments: &[Value]) -> Outcome {
    let [Value::String(template), Value::List(values)] = arguments else { return Err(EvalError::WrongType) };
    let (mut text, mut rest, mut values) = (String::new(), &**template, values.iter());
    while let Some((before, clause)) = rest.split_once('%') {
        let end = clause.find(|c: char| c != '.' && !c.is_ascii_digit()).ok_or(EvalError::OutOfRange)?;
        let (precision, tail) = clause.split_at(end);
        let (verb, tail) = tail.split_at_checked(1).ok_or(EvalError::OutOfRange)?;
        let piece = match verb {
            "%" => verb.to_owned(),
            _ => formatted(values.next().ok_or(EvalError::NoSuchKey)?, verb, precision)
                .ok_or(EvalError::WrongType)?,
        };
        text.extend([before, &piece]);
        check_growth(1, text.len())?;
        rest = tail;
    }
    Ok((text + rest).into())
}

fn formatted(value: &Value, verb: &str, precision: &str) -> Option<String> {
    let signed = |digits: fn(u128) -> String| {
        value
            .as_integer()
            .map(|number| format!("{}{}", if number < 0 { "-" } else { "" }, digits(number.unsigned_abs())))
    };
    let digits =
        || if precision.is_empty() { Some(6) } else { precision.strip_prefix('.')?.parse::<u8>().ok() };
    let bytes = match value {
        Value::String(text) => Some(text.as_bytes()),
        Value::Bytes(bytes) => Some(&**bytes),
        _ => None,
    };
    match (verb, precision) {
        ("d" | "e" | "f", _) if value.as_f64().is_some_and(|number| !number.is_finite()) => {
            Some(plain(value))
        }
        ("f", _) => Some(format!("{:.*}", digits()?.into(), value.as_f64()?)),
        ("e", _) => {
            let text = format!("{:.*e}", digits()?.into(), value.as_f64()?);
            let (mantissa, exponent) = text.split_once('e')?;
            Some(format!("{mantissa}e{:+03}", exponent.parse::<i32>().ok()?))
        }
        ("s", "") => Some(plain(value)),
        ("x", "") if bytes.is_some() => Some(bytes?.iter().map(|byte| format!("{byte:02x}")).collect()),
        ("X", "") if bytes.is_some() => Some(bytes?.iter().map(|byte| format!("{byte:02X}")).collect()),
        ("b", "") if matches!(value, Value::Bool(_)) => {
            Some(u8::from(*value == Value::Bool(true)).to_string())
        }
        ("d", "") => signed(|number| number.to_string()),
        ("x", "") => signed(|number| format!("{number:x}")),
        ("X", "") => signed(|number| format!("{number:X}")),
        ("o", "") => signed(|number| format!("{number:o}")),
        ("b", "") => signed(|number| format!("{number:b}")),
        _ => None,
    }
}

/// A value as `%s` writes it.
fn plain(value: &Value) -> String {
    match value {
        Value::Null => "null".to_owned(),
        Value::Double(number) if number.is_infinite() => number.to_string().replace("inf", "Infinity"),
        Value::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::List(items) => format!("[{}]", items.iter().map(plain).collect::<Vec<_>>().join(", ")),
        Value::Map(map) => {
            let entries: Vec<_> = map.iter().map(|(key, value)| format!("{key}: {}", plain(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        other => other.text().into_owned(),
    }
}

pub(super) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match "\x07\x08\t\n\x0b\x0c\r\"\\"
            .chars()
            .zip("abtnvfr\"\\".chars())
            .find(|(special, _)| *special == c)
        {
            Some((_, letter)) => quoted.extend(['\\', letter]),
            None => quoted.push(c),
        }
    }
    quoted + "\""
}
