//! Seals a browser's session for its cookie. The hub seals, and proxies only open.
//!
//! The cipher is XChaCha20-Poly1305, whose nonces are long enough to be random. A key belongs to one login on one
//! Gateway, and the hostname is authenticated too, so a cookie is of no use anywhere else.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};

pub type Key = [u8; 32];
pub type Nonce = [u8; 24];

// What is sealed is a JSON object with these members.
pub const ID_TOKEN: &str = "id";
/// It is present if the backend gets it.
pub const ACCESS_TOKEN: &str = "access";
pub const REFRESH_TOKEN: &str = "refresh";
/// The session must be refreshed from this time on, in seconds since 1970.
pub const UNTIL: &str = "until";

/// A browser keeps 4,096 bytes of a cookie's name and value, so a longer session is split.
pub const COOKIE_BYTES: usize = 3_900;
/// These leave room for other headers, under Envoy's limit of 60 KiB.
pub const MAX_COOKIES: usize = 8;

/// The form in which the hub gives a login's keys to a proxy. The current one is first.
pub fn write_keys(keys: &[Key]) -> String {
    keys.iter().map(|key| URL_SAFE_NO_PAD.encode(key)).collect::<Vec<_>>().join(" ")
}

pub fn read_keys(text: &str) -> Vec<Key> {
    text.split(' ').filter_map(|key| URL_SAFE_NO_PAD.decode(key).ok()?.try_into().ok()).collect()
}

pub fn seal(key: &Key, nonce: &Nonce, hostname: &str, session: &[u8]) -> Option<String> {
    let payload = Payload { msg: session, aad: hostname.as_bytes() };
    let sealed = XChaCha20Poly1305::new(key.into()).encrypt(nonce.into(), payload).ok()?;
    Some(URL_SAFE_NO_PAD.encode([nonce.as_slice(), &sealed].concat()))
}

/// `None` unless one of the keys has sealed it for this hostname.
pub fn open(keys: &[Key], hostname: &str, sealed: &str) -> Option<Vec<u8>> {
    let bytes = URL_SAFE_NO_PAD.decode(sealed).ok()?;
    let (nonce, msg): (&Nonce, _) = bytes.split_first_chunk()?;
    keys.iter().find_map(|key| {
        let payload = Payload { msg, aad: hostname.as_bytes() };
        XChaCha20Poly1305::new(key.into()).decrypt(nonce.into(), payload).ok()
    })
}
