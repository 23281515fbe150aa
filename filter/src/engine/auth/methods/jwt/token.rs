//! Takes a token apart. Nothing that it says is to be trusted until its signature has been verified.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use postern_shared::expr::Value;

use crate::engine::auth::failure::Failure;

pub(super) const MALFORMED: Failure = Failure::Invalid("the token is malformed");

/// What a token's header says. All of an issuer's tokens tend to have the same.
pub(super) struct Header {
    pub(super) encoded: Box<str>,
    pub(super) algorithm: String,
    pub(super) key_id: Option<String>,
}

impl Header {
    #[inline(never)]
    pub(super) fn parse(encoded: &str) -> Result<Self, Failure> {
        let header = object(encoded)?;
        let text = |name| header.get(name).and_then(Value::as_str).map(str::to_owned);
        let algorithm = text("alg").ok_or(MALFORMED)?;
        if header.get("crit").is_some() {
            return Err(Failure::Invalid("the token has critical extensions"));
        }
        Ok(Self { encoded: encoded.into(), algorithm, key_id: text("kid") })
    }
}

pub(super) struct Parts<'a> {
    pub(super) header: &'a str,
    pub(super) signed: &'a str,
    pub(super) payload: &'a str,
    pub(super) signature: Vec<u8>,
}

impl<'a> Parts<'a> {
    pub(super) fn split(token: &'a str) -> Result<Self, Failure> {
        // A dot after these two makes the signature invalid.
        let (header, rest) = token.split_once('.').ok_or(MALFORMED)?;
        let (payload, signature) = rest.split_once('.').ok_or(MALFORMED)?;
        let signed = token.get(..header.len() + 1 + payload.len()).ok_or(MALFORMED)?;
        Ok(Self {
            header,
            signed,
            payload,
            signature: URL_SAFE_NO_PAD.decode(signature).map_err(|_| MALFORMED)?,
        })
    }
}

pub(super) fn object(encoded: &str) -> Result<Value, Failure> {
    let json = URL_SAFE_NO_PAD.decode(encoded).map_err(|_| MALFORMED)?;
    serde_json::from_slice(&json).ok().filter(|value| matches!(value, Value::Map(_))).ok_or(MALFORMED)
}
