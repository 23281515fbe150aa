//! The built-in functions of OPA's that real policies use, and that the engine lacks.

use std::net::IpAddr;

use anyhow::Result;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit as _, Mac as _};
use ipnet::IpNet;
use md5::{Digest as _, Md5};
use regorus::{Engine, Value};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use ring::hmac::{HMAC_SHA1_FOR_LEGACY_USE_ONLY, HMAC_SHA256, HMAC_SHA512};
use serde_json::{Value as Json, json};

struct Function {
    name: &'static str,
    arity: u8,
    /// `None` for arguments that it cannot take. As in OPA, the call is then undefined.
    call: fn(&[Value]) -> Option<Value>,
}

const fn function(name: &'static str, arity: u8, call: fn(&[Value]) -> Option<Value>) -> Function {
    Function { name, arity, call }
}

const FUNCTIONS: &[Function] = &[
    function("crypto.md5", 1, |a| Some(hex::encode(Md5::digest(text(&a[0])?)).into())),
    function("crypto.sha1", 1, |a| hash(&SHA1_FOR_LEGACY_USE_ONLY, &a[0])),
    function("crypto.sha256", 1, |a| hash(&SHA256, &a[0])),
    function("crypto.hmac.md5", 2, hmac_md5),
    function("crypto.hmac.sha1", 2, |a| sign(HMAC_SHA1_FOR_LEGACY_USE_ONLY, a)),
    function("crypto.hmac.sha256", 2, |a| sign(HMAC_SHA256, a)),
    function("crypto.hmac.sha512", 2, |a| sign(HMAC_SHA512, a)),
    function("crypto.hmac.equal", 2, hmac_equal),
    function("io.jwt.decode", 1, |a| Some(decode_token(text(&a[0])?)?.into())),
    function("net.cidr_contains_matches", 2, contains_matches),
    function("net.cidr_intersects", 2, |a| {
        let (one, other) = (network(&a[0])?, network(&a[1])?);
        Some((one.contains(&other) || other.contains(&one)).into())
    }),
    function("net.cidr_merge", 1, merge),
    function("net.cidr_overlap", 2, |a| Some(network(&a[0])?.contains(&network(&a[1])?).into())),
];

/// Gives the engine the functions that `program` names, and returns the Rego to append to it. The engine
/// lets only a function in Rego give its result through a last argument, so each gets a wrapper.
pub(super) fn add_to(engine: &mut Engine, program: &str) -> Result<String> {
    let mut wrappers = String::new();
    for &Function { name, arity, call } in FUNCTIONS.iter().filter(|function| program.contains(function.name))
    {
        let extension = move |arguments: Vec<Value>| {
            let result = (arguments.len() == usize::from(arity)).then(|| call(&arguments)).flatten();
            Ok(result.unwrap_or(Value::Undefined))
        };
        let (inner, parameters) =
            (format!("__{}", name.replace('.', "_")), ["__a", "__b"][..arity.into()].join(", "));
        wrappers += &format!("\n{name}({parameters}) := {inner}({parameters})");
        engine.add_extension(inner, arity, Box::new(extension))?;
    }
    Ok(wrappers)
}

fn text(value: &Value) -> Option<&str> {
    value.as_string().ok().map(|text| &**text)
}

fn hash(algorithm: &'static ring::digest::Algorithm, message: &Value) -> Option<Value> {
    Some(hex::encode(digest(algorithm, text(message)?.as_bytes()).as_ref()).into())
}

fn sign(algorithm: ring::hmac::Algorithm, arguments: &[Value]) -> Option<Value> {
    let key = ring::hmac::Key::new(algorithm, text(&arguments[1])?.as_bytes());
    Some(hex::encode(ring::hmac::sign(&key, text(&arguments[0])?.as_bytes()).as_ref()).into())
}

fn hmac_md5(arguments: &[Value]) -> Option<Value> {
    let mac = Hmac::<Md5>::new_from_slice(text(&arguments[1])?.as_bytes()).ok()?;
    Some(hex::encode(mac.chain_update(text(&arguments[0])?).finalize().into_bytes()).into())
}

/// Through `verify`, which takes the same time wherever the two differ.
fn hmac_equal(arguments: &[Value]) -> Option<Value> {
    let key = ring::hmac::Key::new(HMAC_SHA256, &[]);
    let tag = ring::hmac::sign(&key, text(&arguments[0])?.as_bytes());
    Some(ring::hmac::verify(&key, text(&arguments[1])?.as_bytes(), tag.as_ref()).is_ok().into())
}

/// The header, the claims and the signature in hex. It verifies nothing.
fn decode_token(token: &str) -> Option<Json> {
    let decode = |part: &str| URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok();
    let object = |part| serde_json::from_slice(&decode(part)?).ok().filter(Json::is_object);
    let [header, claims, signature] = token.split('.').collect::<Vec<_>>().try_into().ok()?;
    Some(json!([object(header)?, object(claims)?, hex::encode(&decode(signature)?)]))
}

/// An address counts as a network of one.
fn network(value: &Value) -> Option<IpNet> {
    let text = text(value)?;
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()
}

/// A network of an operand, and what names it in a match: an index, a key, or else itself.
struct Member {
    key: Value,
    network: IpNet,
}

fn members(operand: &Value) -> Option<Vec<Member>> {
    let member = |key: &Value, value: &Value| {
        // A member may be a list that starts with the network.
        let stated = value.as_array().map_or(Some(value), |items| items.first())?;
        Some(Member { key: key.clone(), network: network(stated)? })
    };
    match operand {
        Value::Array(items) => {
            items.iter().enumerate().map(|(position, item)| member(&position.into(), item)).collect()
        }
        Value::Set(items) => items.iter().map(|item| member(item, item)).collect(),
        Value::Object(entries) => entries.iter().map(|(key, item)| member(key, item)).collect(),
        single => Some(vec![member(single, single)?]),
    }
}

fn set(items: impl IntoIterator<Item = Value>) -> Value {
    items.into_iter().collect::<std::collections::BTreeSet<_>>().into()
}

fn contains_matches(arguments: &[Value]) -> Option<Value> {
    let (outer, inner) = (members(&arguments[0])?, members(&arguments[1])?);
    let mut matches = Vec::new();
    for outer in &outer {
        for inner in inner.iter().filter(|inner| outer.network.contains(&inner.network)) {
            matches.push(vec![outer.key.clone(), inner.key.clone()].into());
        }
    }
    Some(set(matches))
}

fn merge(arguments: &[Value]) -> Option<Value> {
    let mut networks = Vec::new();
    let items: Vec<&Value> = match &arguments[0] {
        Value::Array(items) => items.iter().collect(),
        Value::Set(items) => items.iter().collect(),
        _ => return None,
    };
    for item in items {
        networks.push(match text(item)?.parse() {
            // OPA gives an address with no prefix length that of its class.
            Ok(IpAddr::V4(address)) => {
                let class_bits = match address.octets()[0] {
                    ..128 => 8,
                    128..192 => 16,
                    _ => 24,
                };
                IpNet::new(address.into(), class_bits).ok()?
            }
            Ok(IpAddr::V6(_)) => return None,
            Err(_) => network(item)?,
        });
    }
    Some(set(IpNet::aggregate(&networks).iter().map(|network| network.to_string().into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_compiler_knows_exactly_the_functions_that_the_sandbox_has() {
        let added = FUNCTIONS.iter().map(|function| function.name);
        let mut names: Vec<_> =
            regorus::unstable::BUILTINS.keys().copied().chain(added).chain(["print"]).collect();
        names.sort_unstable();
        names.dedup();
        assert_eq!(postern_compiler::model::rego::built_in_names(), names);
    }
}
