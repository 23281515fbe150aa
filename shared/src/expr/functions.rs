//! The table of CEL functions, and those that belong to no family.

use std::cmp::Ordering;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use cel::common::ast::operators as op;
use ipnet::IpNet;

use super::eval::{Node, Outcome};
use super::time::{HOUR, MILLISECOND, MINUTE, SECOND};
use super::{BODY_FUNCTION, EvalError, ParseError, Value, addresses, operators, strings, time};
use crate::suggest;

/// Takes the receiver, if there is one, as its first argument.
pub(super) type Function = fn(&[Value]) -> Outcome;

/// Whether the prefix is part of the function's name, and not a receiver. `ip` is also a usual name for a variable.
pub(super) fn is_namespace(prefix: &str, name: &str) -> bool {
    matches!((prefix, name), ("optional" | "strings", _) | ("ip", "isCanonical"))
}

/// Names that are resolved before the table is consulted.
const SPECIAL_FORMS: &[&str] =
    &["matches", "has", "all", "exists", "exists_one", "map", "filter", BODY_FUNCTION];

const TABLE: &[(&str, RangeInclusive<usize>, Function)] = &[
    (op::EQUALS, 2..=2, |a| Ok(Value::Bool(a.first() == a.last()))),
    (op::NOT_EQUALS, 2..=2, |a| Ok(Value::Bool(a.first() != a.last()))),
    (op::LESS, 2..=2, |a| operators::ordered(a, Ordering::is_lt)),
    (op::LESS_EQUALS, 2..=2, |a| operators::ordered(a, Ordering::is_le)),
    (op::GREATER, 2..=2, |a| operators::ordered(a, Ordering::is_gt)),
    (op::GREATER_EQUALS, 2..=2, |a| operators::ordered(a, Ordering::is_ge)),
    (op::ADD, 2..=2, operators::add),
    (op::SUBSTRACT, 2..=2, operators::subtract),
    (op::MULTIPLY, 2..=2, |a| operators::arithmetic(a, i128::checked_mul, |x, y| x * y)),
    (op::DIVIDE, 2..=2, |a| operators::arithmetic(a, i128::checked_div, |x, y| x / y)),
    (op::MODULO, 2..=2, |a| operators::arithmetic(a, i128::checked_rem, |x, y| x % y)),
    (op::NEGATE, 1..=1, operators::negate),
    (op::LOGICAL_NOT, 1..=1, operators::not),
    (op::IN, 2..=2, operators::is_in),
    ("size", 1..=1, operators::size),
    ("int", 1..=1, operators::to_int),
    ("uint", 1..=1, operators::to_uint),
    ("double", 1..=1, operators::to_double),
    ("bool", 1..=1, operators::to_bool),
    ("string", 1..=1, operators::to_string),
    ("bytes", 1..=1, operators::to_bytes),
    ("dyn", 1..=1, |a| a.first().cloned().ok_or(EvalError::WrongType)),
    ("type", 1..=1, |a| a.first().map(|value| Value::Type(value.type_name())).ok_or(EvalError::WrongType)),
    ("contains", 2..=2, |a| strings::test(a, |text, part| text.contains(part))),
    ("startsWith", 2..=2, |a| strings::test(a, |text, part| text.starts_with(part))),
    ("endsWith", 2..=2, |a| strings::test(a, |text, part| text.ends_with(part))),
    ("lowerAscii", 1..=1, |a| strings::transform(a, str::to_ascii_lowercase)),
    ("upperAscii", 1..=1, |a| strings::transform(a, str::to_ascii_uppercase)),
    ("trim", 1..=1, |a| strings::transform(a, |text| text.trim().to_owned())),
    ("reverse", 1..=1, |a| strings::transform(a, |text| text.chars().rev().collect())),
    ("strings.quote", 1..=1, |a| strings::transform(a, strings::quote)),
    ("charAt", 2..=2, strings::char_at),
    ("indexOf", 2..=3, strings::index_of),
    ("lastIndexOf", 2..=3, strings::last_index_of),
    ("substring", 2..=3, strings::substring),
    ("replace", 3..=4, strings::replace),
    ("split", 2..=3, strings::split),
    ("join", 1..=2, strings::join),
    ("format", 2..=2, strings::format),
    ("optional.of", 1..=1, |a| Ok(Value::optional(a.first().cloned()))),
    ("optional.none", 0..=0, |_| Ok(Value::Optional(None))),
    ("hasValue", 1..=1, |a| Ok(Value::Bool(held(a)?.is_some()))),
    ("value", 1..=1, |a| held(a)?.cloned().ok_or(EvalError::NoSuchKey)),
    ("orValue", 2..=2, |a| held(a)?.or(a.last()).cloned().ok_or(EvalError::WrongType)),
    ("or", 2..=2, |a| held(a)?.and(a.first()).or(a.last()).cloned().ok_or(EvalError::WrongType)),
    ("timestamp", 1..=1, time::to_timestamp),
    ("duration", 1..=1, time::to_duration),
    ("getFullYear", 1..=2, |a| time::calendar(a, |t| t.year())),
    ("getMonth", 1..=2, |a| time::calendar(a, |t| i16::from(t.month()) - 1)),
    ("getDate", 1..=2, |a| time::calendar(a, |t| t.day().into())),
    ("getDayOfMonth", 1..=2, |a| time::calendar(a, |t| i16::from(t.day()) - 1)),
    ("getDayOfYear", 1..=2, |a| time::calendar(a, |t| t.day_of_year() - 1)),
    ("getDayOfWeek", 1..=2, |a| time::calendar(a, |t| t.weekday().to_sunday_zero_offset().into())),
    ("getHours", 1..=2, |a| time::clock(a, HOUR, |t| t.hour().into())),
    ("getMinutes", 1..=2, |a| time::clock(a, MINUTE, |t| t.minute().into())),
    ("getSeconds", 1..=2, |a| time::clock(a, SECOND, |t| t.second().into())),
    ("getMilliseconds", 1..=2, |a| time::clock(a, MILLISECOND, |t| t.millisecond())),
    ("network", 3..=3, network),
    ("ip", 1..=1, addresses::to_ip),
    ("cidr", 1..=1, addresses::to_cidr),
    ("isIP", 1..=1, |a| addresses::converts(a, addresses::to_ip)),
    ("isCIDR", 1..=1, |a| addresses::converts(a, addresses::to_cidr)),
    ("ip.isCanonical", 1..=1, addresses::is_canonical),
    ("family", 1..=1, addresses::family),
    ("isUnspecified", 1..=1, |a| addresses::test(a, IpAddr::is_unspecified)),
    ("isLoopback", 1..=1, |a| addresses::test(a, IpAddr::is_loopback)),
    ("isLinkLocalUnicast", 1..=1, |a| addresses::test(a, addresses::is_link_local_unicast)),
    ("isLinkLocalMulticast", 1..=1, |a| addresses::test(a, addresses::is_link_local_multicast)),
    ("isGlobalUnicast", 1..=1, |a| addresses::test(a, addresses::is_global_unicast)),
    ("containsIP", 2..=2, addresses::contains_ip),
    ("containsCIDR", 2..=2, addresses::contains_cidr),
    ("masked", 1..=1, |a| addresses::of_range(a, |range| Value::Cidr(range.trunc().into()))),
    ("prefixLength", 1..=1, |a| addresses::of_range(a, |range| Value::Int(range.prefix_len().into()))),
];

pub(super) fn find(name: &str, arguments: usize) -> Result<Function, ParseError> {
    let wrong_count = || ParseError::new(format!("`{name}` has the wrong number of arguments"));
    match TABLE.iter().find(|(known, ..)| *known == name) {
        Some((_, arity, function)) if arity.contains(&arguments) => Ok(*function),
        Some(_) => Err(wrong_count()),
        None if SPECIAL_FORMS.contains(&name) => Err(wrong_count()),
        None => {
            let named =
                TABLE.iter().map(|(known, ..)| *known).filter(|known| known.starts_with(char::is_alphabetic));
            let known: Vec<&str> = named.chain(SPECIAL_FORMS.iter().copied()).collect();
            Err(ParseError::new(format!("unknown function `{name}`")).with_hint(suggest::hint(name, &known)))
        }
    }
}

/// Refuses constant arguments that would make the call fail on every request.
pub(super) fn check_literals(name: &str, arguments: &[Node]) -> Result<(), ParseError> {
    let literals: Vec<Option<&Value>> = arguments.iter().map(Node::literal).collect();
    let problem = match (name, literals.as_slice()) {
        ("duration", [Some(text)]) if time::to_duration(std::slice::from_ref(text)).is_err() => {
            "a duration looks like '1h30m'"
        }
        ("timestamp", [Some(text)]) if time::to_timestamp(std::slice::from_ref(text)).is_err() => {
            "a timestamp looks like '2030-01-01T00:00:00Z', and lies between 1678 and 2262"
        }
        ("ip", [Some(text)]) | ("containsIP", [_, Some(text)])
            if addresses::to_ip(std::slice::from_ref(text)).is_err() =>
        {
            "an address looks like '10.0.0.1' or '2001:db8::1'"
        }
        ("cidr", [Some(text)]) | ("containsCIDR", [_, Some(text)])
            if addresses::to_cidr(std::slice::from_ref(text)).is_err() =>
        {
            "a range looks like '10.0.0.0/8' or '2001:db8::/32'"
        }
        ("network", [_, Some(v4), Some(v6)])
            if prefix_length(v4, 32).and(prefix_length(v6, 128)).is_none() =>
        {
            "the prefix lengths are 0 to 32 for IPv4, then 0 to 128 for IPv6"
        }
        (_, [_, Some(Value::String(zone))]) if name.starts_with("get") && time::zone(zone).is_none() => {
            "a time zone is 'UTC' or an offset such as '+05:30'; named zones are not supported"
        }
        _ => return Ok(()),
    };
    Err(ParseError::new(format!("`{name}` cannot take this argument")).with_hint(problem))
}

/// What the optional in the first argument holds.
fn held(arguments: &[Value]) -> Result<Option<&Value>, EvalError> {
    match arguments.first() {
        Some(Value::Optional(inner)) => Ok(inner.as_deref()),
        _ => Err(EvalError::WrongType),
    }
}

fn prefix_length(bits: &Value, most: u8) -> Option<u8> {
    u8::try_from(bits.as_integer()?).ok().filter(|bits| *bits <= most)
}

/// The network that an address, with or without a port, lies in: `2001:db8::/64`.
fn network(arguments: &[Value]) -> Outcome {
    let [Value::String(text), v4_bits, v6_bits] = arguments else { return Err(EvalError::WrongType) };
    let address = text.parse().or_else(|_| text.parse().map(|socket: SocketAddr| socket.ip()));
    let address = IpAddr::to_canonical(&address.map_err(|_| EvalError::OutOfRange)?);
    let bits = if address.is_ipv4() { prefix_length(v4_bits, 32) } else { prefix_length(v6_bits, 128) };
    let network = bits.and_then(|bits| IpNet::new(address, bits).ok()).ok_or(EvalError::OutOfRange)?;
    Ok(network.trunc().to_string().into())
}
