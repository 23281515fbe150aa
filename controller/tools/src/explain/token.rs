//! Tokens and sessions for simulated requests. Their keys last one run, and no real proxy has them.

use anyhow::{Context as _, Result};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use postern_shared::config::{Jwk, Login};
use postern_shared::session::{self, ACCESS_TOKEN, COOKIE_BYTES, ID_TOKEN, Key, UNTIL};
use ring::rand::SystemRandom;
use ring::signature::{Ed25519KeyPair, KeyPair as _};
use serde_json::{Map, Value as Json, json};

const TOKEN_SECONDS: u64 = 3600;
pub(super) const SESSION_KEY: Key = [0; 32];

pub(crate) struct Signer(Ed25519KeyPair);

impl Signer {
    pub(crate) fn new() -> Result<Self> {
        let key = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).ok();
        key.and_then(|key| Ed25519KeyPair::from_pkcs8(key.as_ref()).ok())
            .map(Self)
            .context("cannot make a key")
    }

    pub(crate) fn public_key(&self, id: &str) -> Result<Jwk> {
        let x = URL_SAFE_NO_PAD.encode(self.0.public_key());
        Ok(serde_json::from_value(json!({"kid": id, "kty": "OKP", "crv": "Ed25519", "x": x}))?)
    }

    /// Without an `exp`, the token lasts an hour.
    pub(crate) fn sign(&self, id: &str, mut claims: Map<String, Json>, now_ms: u64) -> String {
        claims.entry("exp").or_insert(json!(now_ms / 1000 + TOKEN_SECONDS));
        let parts = [json!({"alg": "EdDSA", "kid": id}), claims.into()];
        let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(self.0.sign(signed.as_bytes())))
    }
}

/// The cookies of a browser that has logged in at `hostname`, as a `Cookie` header has them.
pub(super) fn session_cookies(
    login: &Login,
    hostname: &str,
    is_https: bool,
    claims: &Json,
    now_ms: u64,
) -> Result<String> {
    let until = claims["exp"].as_u64().unwrap_or(now_ms / 1000 + TOKEN_SECONDS);
    let token = Signer::new()?.sign("", claims.as_object().cloned().unwrap_or_default(), now_ms);
    let members = json!({ID_TOKEN: token, ACCESS_TOKEN: "access-token", UNTIL: until}).to_string();
    let sealed = session::seal(&SESSION_KEY, &[0; 24], hostname, members.as_bytes())
        .context("cannot seal a session")?;
    let (name, parts) = (login.cookie_name(is_https), sealed.as_bytes().chunks(COOKIE_BYTES));
    let cookies =
        parts.enumerate().map(|(number, part)| format!("{name}-{number}={}", String::from_utf8_lossy(part)));
    Ok(cookies.collect::<Vec<_>>().join("; "))
}
