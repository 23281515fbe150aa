//! Issuers' signing keys: where they come from, and what is known of them.

use postern_filter::engine::check_signing_key;
use postern_shared::config::Jwk;
use serde::Deserialize;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};
use url::Url;

/// Large providers publish about ten.
const MAX_KEYS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum KeyOrigin {
    /// An OpenID Connect issuer.
    Discovery(Url),
    KeySet(Url),
}

impl KeyOrigin {
    pub fn url(&self) -> &Url {
        let (Self::Discovery(url) | Self::KeySet(url)) = self;
        url
    }

    /// Whether a discovery document that names `issuer` speaks for someone other than its URL.
    pub fn disagrees_with(&self, issuer: &str) -> bool {
        let Self::Discovery(url) = self else { return false };
        let is_same =
            |stated: Url| stated.as_str().trim_end_matches('/') == url.as_str().trim_end_matches('/');
        !Url::parse(issuer).is_ok_and(is_same)
    }

    /// Names the origin in the config, which is public; the URL may have a secret in its query.
    pub fn digest(&self) -> String {
        let kind = if matches!(self, Self::Discovery(_)) { "discovery " } else { "key set " };
        hex::encode(&Sha256::new().chain_update(kind).chain_update(self.url().as_str()).finalize()[..12])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyRequest {
    pub origin: KeyOrigin,
    /// Internal addresses that the fetch may reach: those of the policy's own tenant's Service.
    pub own_addresses: Vec<std::net::IpAddr>,
}

/// What is known of one request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyState {
    /// From the last fetch that succeeded.
    pub set: KeySet,
    /// Why the latest fetch failed.
    pub failure: Option<String>,
    /// Seconds since 1970 of the first failure since the last success.
    pub failing_since: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeySet {
    /// As the discovery document names it.
    pub issuer: Option<String>,
    pub keys: Vec<Jwk>,
    /// Why each key that the filter cannot use was left out.
    pub skipped: Vec<String>,
}

/// Fails unless there is at least one usable key. The reason never quotes the input.
pub fn parse_key_set(json: &[u8]) -> Result<KeySet, String> {
    let document: Json = serde_json::from_slice(json).map_err(|_| "the key set is not JSON")?;
    let entries = document["keys"].as_array().ok_or("the key set has no list of `keys`")?;
    if entries.len() > MAX_KEYS {
        return Err(format!("the key set has {} keys; the limit is {MAX_KEYS}", entries.len()));
    }
    let mut set = KeySet::default();
    let signs = |entry: &Json| {
        entry["use"].as_str().is_none_or(|purpose| purpose != "enc")
            && entry["key_ops"].as_array().is_none_or(|operations| {
                operations.iter().any(|operation| operation == "verify" || operation == "sign")
            })
    };
    for (position, entry) in entries.iter().enumerate().filter(|(_, entry)| signs(entry)) {
        match Jwk::deserialize(entry)
            .map_err(|_| "its members are not all text")
            .and_then(|key| check_signing_key(&key).map(|()| key))
        {
            Ok(key) => set.keys.push(key),
            Err(reason) => {
                let name = entry["kid"].as_str().map_or_else(
                    || (position + 1).to_string(),
                    |id| format!("\"{:.64}\"", id.escape_debug().to_string()),
                );
                set.skipped.push(format!("key {name} is skipped: {reason}"));
            }
        }
    }
    // Issuers shuffle their keys, which must not look like a change.
    set.keys.sort();
    set.skipped.sort();
    match (set.keys.is_empty(), set.skipped.first()) {
        (false, _) => Ok(set),
        (true, Some(reason)) => Err(format!("the key set has no usable key; {reason}")),
        (true, None) => Err("the key set has no signing key".to_owned()),
    }
}
