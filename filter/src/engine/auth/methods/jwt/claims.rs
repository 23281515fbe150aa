//! The claims that every token is checked for.

use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use postern_shared::config::Index;
use postern_shared::expr::Value;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};

use crate::engine::auth::failure::Failure;

const CLOCK_SKEW_SECONDS: f64 = 60.0;

/// What one rule asks of a token.
pub(in crate::engine::auth) struct Expected {
    pub(in crate::engine::auth) keys: Index,
    pub(in crate::engine::auth) issuer: Option<String>,
    pub(in crate::engine::auth) audiences: Vec<String>,
    pub(in crate::engine::auth) optional_expiry: bool,
}

#[derive(Default)]
pub(super) struct Registered {
    expiry: Option<Value>,
    start: Option<Value>,
    issuer: Option<Value>,
    audience: Option<Value>,
}

impl Registered {
    pub(super) fn among(claims: &Value) -> Self {
        let claim = |name| claims.get(name).cloned();
        Self { expiry: claim("exp"), start: claim("nbf"), issuer: claim("iss"), audience: claim("aud") }
    }

    /// This takes no payload that could not be read whole, and also gives up on a name with an escape in it.
    #[inline(always)]
    pub(super) fn parse(payload: &str) -> Option<Self> {
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
    }
}

impl<'de> Deserialize<'de> for Registered {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Registered {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("claims")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = access.next_entry::<&str, Value>()? {
            match name.as_bytes() {
                b"exp" => self.expiry = Some(value),
                b"nbf" => self.start = Some(value),
                b"iss" => self.issuer = Some(value),
                b"aud" => self.audience = Some(value),
                _ => {}
            }
        }
        Ok(self)
    }
}

impl Expected {
    /// Returns when the claims will no longer do, in seconds since 1970.
    #[inline(always)]
    pub(super) fn check(&self, claims: &Registered, now_ms: u64) -> Result<f64, Failure> {
        let now = now_ms as f64 / 1000.0;
        let ensure = |holds: bool, reason| if holds { Ok(()) } else { Err(Failure::Invalid(reason)) };
        let if_absent = self.optional_expiry.then_some(f64::INFINITY);
        let expiry = claims.expiry.as_ref().map_or(if_absent, Value::as_f64);
        let expiry = expiry.ok_or(Failure::Invalid("the token has no expiry"))?;
        ensure(now < expiry + CLOCK_SKEW_SECONDS, "the token has expired")?;
        let has_started =
            |start: &Value| start.as_f64().is_some_and(|start| start - CLOCK_SKEW_SECONDS <= now);
        ensure(claims.start.as_ref().is_none_or(has_started), "the token is not valid yet")?;
        let issuer = claims.issuer.as_ref().and_then(Value::as_str);
        ensure(
            self.issuer.is_none() || self.issuer.as_deref() == issuer,
            "the token is from another issuer",
        )?;
        let is_ours = |audience: &Value| self.audiences.iter().any(|ours| audience.as_str() == Some(ours));
        let names_us = |audience: &Value| match audience {
            Value::List(audiences) => audiences.iter().any(is_ours),
            one => is_ours(one),
        };
        ensure(
            self.audiences.is_empty() || claims.audience.as_ref().is_some_and(names_us),
            "the token is for another audience",
        )?;
        Ok(expiry + CLOCK_SKEW_SECONDS)
    }
}
