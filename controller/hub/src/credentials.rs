//! Everything that is derived from the hub's one secret, so that hubs need share nothing else.

use anyhow::{Context as _, Result, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use ring::rand::SystemRandom;
use ring::signature::{Ed25519KeyPair, KeyPair};

pub const SECRET_VARIABLE: &str = "POSTERN_HUB_SECRET";
/// This has the secret before the current one, whose tokens are still accepted.
pub const PREVIOUS_SECRET_VARIABLE: &str = "POSTERN_HUB_PREVIOUS_SECRET";
const MIN_SECRET_BYTES: usize = 16;

pub struct Credentials {
    key: hmac::Key,
    signer: Ed25519KeyPair,
}

/// `None` is the operator, who may list and reset any Gateway's counters.
fn subject(gateway: Option<&str>) -> String {
    gateway.map_or_else(|| "operator".to_owned(), |path| format!("gateway {path}"))
}

impl Credentials {
    pub fn new(secret: &str) -> Result<Self> {
        ensure!(
            secret.trim().len() >= MIN_SECRET_BYTES,
            "the hub's secret is too short; make one with `openssl rand -hex 32`"
        );
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.trim().as_bytes());
        let signer = Ed25519KeyPair::from_seed_unchecked(hmac::sign(&key, b"signing key").as_ref())
            .ok()
            .context("cannot derive the signing key")?;
        Ok(Self { key, signer })
    }

    pub fn random_secret() -> Result<String> {
        let bytes = ring::rand::generate::<[u8; 32]>(&SystemRandom::new())
            .ok()
            .context("the system has no randomness")?;
        Ok(hex::encode(bytes.expose()))
    }

    /// It names its Gateway, so that a call can be refused before its body is read.
    pub fn token(&self, gateway: Option<&str>) -> String {
        format!(
            "{}:{}",
            gateway.unwrap_or_default(),
            URL_SAFE_NO_PAD.encode(hmac::sign(&self.key, subject(gateway).as_bytes()))
        )
    }

    /// Whose token it is, if it is genuine.
    pub(super) fn verify<'t>(&self, token: &'t str) -> Option<Option<&'t str>> {
        let (name, tag) = token.split_once(':')?;
        let gateway = Some(name).filter(|name| !name.is_empty());
        hmac::verify(&self.key, subject(gateway).as_bytes(), &URL_SAFE_NO_PAD.decode(tag).ok()?)
            .ok()
            .map(|()| gateway)
    }

    pub(super) fn derive_key(&self, purpose: &str) -> [u8; 32] {
        let tag = hmac::sign(&self.key, format!("key for {purpose}").as_bytes());
        tag.as_ref().first_chunk().copied().expect("HMAC-SHA-256 gives 32 bytes")
    }

    pub fn public_key(&self) -> String {
        URL_SAFE_NO_PAD.encode(self.signer.public_key())
    }

    pub(super) fn sign(&self, text: impl AsRef<[u8]>) -> String {
        URL_SAFE_NO_PAD.encode(self.signer.sign(text.as_ref()))
    }
}
