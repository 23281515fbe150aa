//! The claims that every token is checked for.

use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use postern_shared::config::Index;
use postern_shared::expr::Value;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::engine::auth::failure::Failure;
use crate::engine::request::are_equal;

const CLOCK_SKEW_SECONDS: f64 = 60.0;

/// What one rule asks of a token.
pub(in crate::engine::auth) struct Expected {
    pub(in crate::engine::auth) keys: Index,
    pub(in crate::engine::auth) issuer: Option<String>,
    pub(in crate::engine::auth) audiences: Vec<String>,
    pub(in crate::engine::auth) optional_expiry: bool,
    pub(in crate::engine::auth) other_audience_gets_403: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(in crate::engine::auth) struct Registered {
    expiry: Option<Claim>,
    start: Option<Claim>,
    issuer: Option<Claim>,
    audience: Option<Claim>,
}

/// All that matters of a registered claim's value.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Claim {
    Number(f64),
    /// One of the texts that the rule expects there.
    Expected,
    /// A list that has one of those.
    ListWithExpected,
    Other,
}

impl Claim {
    fn of(value: &Value, expected: &[String]) -> Self {
        let is_expected = |value: &Value| expected.iter().any(|text| value.as_str() == Some(text));
        match value {
            Value::List(items) if items.iter().any(is_expected) => Self::ListWithExpected,
            one if is_expected(one) => Self::Expected,
            other => other.as_f64().map_or(Self::Other, Self::Number),
        }
    }

    fn number(self) -> Option<f64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

/// Does what [`Claim::of`] does, without keeping the value. Unlike `IgnoredAny`, it takes only JSON that could be kept.
#[derive(Clone, Copy)]
struct ClaimReader<'a> {
    expected: &'a [String],
}

impl<'de> DeserializeSeed<'de> for ClaimReader<'_> {
    type Value = Claim;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Claim, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ClaimReader<'_> {
    type Value = Claim;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Claim, E> {
        Ok(Claim::Other)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Claim, E> {
        Ok(Claim::Other)
    }

    fn visit_i64<E>(self, number: i64) -> Result<Claim, E> {
        Ok(Claim::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Claim, E> {
        Ok(Claim::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Claim, E> {
        Ok(Claim::Number(number))
    }

    #[inline(always)]
    fn visit_str<E>(self, text: &str) -> Result<Claim, E> {
        let is_expected =
            self.expected.iter().any(|expected| are_equal(expected.as_bytes(), text.as_bytes()));
        Ok(if is_expected { Claim::Expected } else { Claim::Other })
    }

    #[inline(always)]
    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Claim, A::Error> {
        let mut list = Claim::Other;
        while let Some(item) = access.next_element_seed(self)? {
            if item == Claim::Expected {
                list = Claim::ListWithExpected;
            }
        }
        Ok(list)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Claim, A::Error> {
        while access.next_entry_seed(self, self)?.is_some() {}
        Ok(Claim::Other)
    }
}

impl<'de> Visitor<'de> for &Expected {
    type Value = Registered;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("claims")
    }

    #[inline(always)]
    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Registered, A::Error> {
        let (mut claims, mut unused) = (Registered::default(), None);
        while let Some(name) = access.next_key::<&str>()? {
            let (claim, expected) = match name.as_bytes() {
                b"exp" => (&mut claims.expiry, &[][..]),
                b"nbf" => (&mut claims.start, &[][..]),
                b"iss" => (&mut claims.issuer, self.issuer.as_slice()),
                b"aud" => (&mut claims.audience, self.audiences.as_slice()),
                _ => (&mut unused, &[][..]),
            };
            *claim = Some(access.next_value_seed(ClaimReader { expected })?);
        }
        Ok(claims)
    }
}

impl Expected {
    pub(super) fn among(&self, claims: &Value) -> Registered {
        let claim = |name, expected| claims.get(name).map(|value| Claim::of(value, expected));
        Registered {
            expiry: claim("exp", &[]),
            start: claim("nbf", &[]),
            issuer: claim("iss", self.issuer.as_slice()),
            audience: claim("aud", &self.audiences),
        }
    }

    /// This takes no payload that could not be read whole, and also gives up on a name with an escape in it.
    #[inline(always)]
    pub(super) fn parse(&self, payload: &str) -> Option<Registered> {
        let json = URL_SAFE_NO_PAD.decode(payload).ok()?;
        let mut deserializer = serde_json::Deserializer::from_slice(&json);
        let claims = deserializer.deserialize_map(self).ok()?;
        deserializer.end().ok().map(|()| claims)
    }

    /// Returns when the claims will no longer do, in seconds since 1970.
    #[inline(always)]
    pub(super) fn check(&self, claims: &Registered, now_ms: u64) -> Result<f64, Failure> {
        let now = now_ms as f64 / 1000.0;
        let ensure = |holds: bool, reason| if holds { Ok(()) } else { Err(Failure::Invalid(reason)) };
        let if_absent = self.optional_expiry.then_some(f64::INFINITY);
        let expiry = claims.expiry.map_or(if_absent, Claim::number);
        let expiry = expiry.ok_or(Failure::Invalid("the token has no expiry"))?;
        ensure(now < expiry + CLOCK_SKEW_SECONDS, "the token has expired")?;
        let has_started =
            |start: Claim| start.number().is_some_and(|start| start - CLOCK_SKEW_SECONDS <= now);
        ensure(claims.start.is_none_or(has_started), "the token is not valid yet")?;
        ensure(
            self.issuer.is_none() || claims.issuer == Some(Claim::Expected),
            "the token is from another issuer",
        )?;
        let has_audience = matches!(claims.audience, Some(Claim::Expected | Claim::ListWithExpected));
        if !self.audiences.is_empty() && !has_audience {
            let failure = if self.other_audience_gets_403 { Failure::Forbidden } else { Failure::Invalid };
            return Err(failure("the token is for another audience"));
        }
        Ok(expiry + CLOCK_SKEW_SECONDS)
    }
}

#[cfg(test)]
mod tests {
    use super::super::token::object;
    use super::*;

    #[test]
    fn a_payload_that_is_not_kept_is_read_as_one_that_is() {
        let expected = Expected {
            keys: 0,
            issuer: Some("us".into()),
            audiences: vec!["us".into()],
            optional_expiry: false,
            other_audience_gets_403: false,
        };
        let deep = "[".repeat(200) + &"]".repeat(200);
        let values = [
            r#""us""#,
            r#""\u0075s""#,
            r#""them""#,
            r#"["them", "us"]"#,
            r#"[["us"]]"#,
            r#"{"us": "us"}"#,
            "[]",
            "null",
            "true",
            "7",
            "-7",
            "7.5",
            "18446744073709551615",
            r#""7""#,
            "[7]",
            "1e999",
            r#""\ud800""#,
            r#"{"\ud800": 1}"#,
            "1}",
            &deep,
        ];
        for name in ["exp", "nbf", "iss", "aud", "other"] {
            for value in values {
                for earlier in ["", r#""iss": "us", "aud": "us", "exp": 1, "nbf": 1,"#] {
                    let json = format!(r#"{{{earlier} "{name}": {value}}}"#);
                    let payload = URL_SAFE_NO_PAD.encode(&json);
                    let kept = object(&payload).ok().map(|claims| expected.among(&claims));
                    assert_eq!(expected.parse(&payload), kept, "{json}");
                }
            }
        }
    }
}
