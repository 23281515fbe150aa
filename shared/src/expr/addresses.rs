//! CEL's `ip` and `cidr`, as Kubernetes has them.

use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;

use ipnet::IpNet;

use super::eval::Outcome;
use super::{EvalError, Value};

/// An IPv4 address in IPv6's form is refused, since it would be in neither family's ranges for sure.
fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| *address == address.to_canonical())
}

fn parse_range(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    let bits = length.parse().ok().filter(|bits: &u8| bits.to_string() == length)?;
    IpNet::new(parse_address(address)?, bits).ok()
}

fn address(value: &Value) -> Result<IpAddr, EvalError> {
    match value {
        Value::Ip(address) => Ok(**address),
        Value::String(text) => parse_address(text).ok_or(EvalError::OutOfRange),
        _ => Err(EvalError::WrongType),
    }
}

fn range(value: &Value) -> Result<IpNet, EvalError> {
    match value {
        Value::Cidr(range) => Ok(**range),
        Value::String(text) => parse_range(text).ok_or(EvalError::OutOfRange),
        _ => Err(EvalError::WrongType),
    }
}

/// Of a range, this is the address as it was written.
pub(super) fn to_ip(arguments: &[Value]) -> Outcome {
    let address = match arguments {
        [Value::Cidr(range)] => range.addr(),
        [other] => address(other)?,
        _ => return Err(EvalError::WrongType),
    };
    Ok(Value::Ip(Rc::new(address)))
}

pub(super) fn to_cidr(arguments: &[Value]) -> Outcome {
    Ok(Value::Cidr(Rc::new(range(arguments.first().ok_or(EvalError::WrongType)?)?)))
}

pub(super) fn converts(arguments: &[Value], convert: fn(&[Value]) -> Outcome) -> Outcome {
    let [Value::String(_)] = arguments else { return Err(EvalError::WrongType) };
    Ok(Value::Bool(convert(arguments).is_ok()))
}

pub(super) fn is_canonical(arguments: &[Value]) -> Outcome {
    let [value @ Value::String(text)] = arguments else { return Err(EvalError::WrongType) };
    Ok(Value::Bool(address(value)?.to_string() == **text))
}

pub(super) fn family(arguments: &[Value]) -> Outcome {
    let [Value::Ip(address)] = arguments else { return Err(EvalError::WrongType) };
    Ok(Value::Int(if address.is_ipv4() { 4 } else { 6 }))
}

pub(super) fn test(arguments: &[Value], holds: fn(&IpAddr) -> bool) -> Outcome {
    let [Value::Ip(address)] = arguments else { return Err(EvalError::WrongType) };
    Ok(Value::Bool(holds(address)))
}

pub(super) fn is_link_local_unicast(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

pub(super) fn is_link_local_multicast(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(address.octets(), [224, 0, 0, _]),
        IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
    }
}

/// As in Go, a private address counts.
pub(super) fn is_global_unicast(address: &IpAddr) -> bool {
    !(address.is_unspecified()
        || address.is_loopback()
        || address.is_multicast()
        || is_link_local_unicast(address)
        || *address == Ipv4Addr::BROADCAST)
}

pub(super) fn contains_ip(arguments: &[Value]) -> Outcome {
    let [Value::Cidr(outer), inner] = arguments else { return Err(EvalError::WrongType) };
    Ok(Value::Bool(outer.contains(&address(inner)?)))
}

pub(super) fn contains_cidr(arguments: &[Value]) -> Outcome {
    let [Value::Cidr(outer), inner] = arguments else { return Err(EvalError::WrongType) };
    Ok(Value::Bool(outer.contains(&range(inner)?)))
}

pub(super) fn of_range(arguments: &[Value], part: fn(&IpNet) -> Value) -> Outcome {
    let [Value::Cidr(range)] = arguments else { return Err(EvalError::WrongType) };
    Ok(part(range))
}
