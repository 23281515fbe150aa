//! JSON Web Tokens.

use std::cell::RefCell;
use std::rc::Rc;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use postern_shared::config::{Config, Index, Jwk, STALE_KEYS_LAST_SECONDS};
use postern_shared::expr::Value;
use postern_shared::hub::REFETCH_COOLDOWN_MS;

use crate::engine::auth::failure::{Failure, Unidentified};
use crate::engine::auth::signature::{Fingerprint, Key};
use crate::engine::cache::Cache;
use crate::engine::context::RequestContext;

const CLOCK_SKEW_SECONDS: f64 = 60.0;

/// Bounds the work that a token without a `kid` can cause.
const MAX_KEYS_TRIED: usize = 8;

/// How long keys from the hub are used. By then the config has them, or they are asked for again.
const REFETCHED_KEYS_LAST_MS: u64 = 5 * 60 * 1000;

const MALFORMED: Failure = Failure::Invalid("the token is malformed");

/// A token whose signature is right. It counts for any set that has the key, and for as long as one does.
struct Verified {
    token: Box<str>,
    claims: Value,
    key: Fingerprint,
}

/// What one rule asks of a token.
pub(in crate::engine::auth) struct Expected {
    pub(super) keys: Index,
    pub(super) issuer: Option<String>,
    pub(super) audiences: Vec<String>,
    pub(super) optional_expiry: bool,
}

/// The config's sets of signing keys.
pub(in crate::engine) struct KeySets {
    sets: Vec<KeySet>,
}

/// A token is found by the end of its signature.
#[derive(Clone, Default)]
pub(super) struct VerifiedTokens(Rc<RefCell<Cache<[u8; 16], Verified>>>);

struct KeySet {
    keys: Vec<Key>,
    stale_since: Option<u64>,
    origin: Option<String>,
    refetched: Rc<RefCell<Option<Refetched>>>,
}

/// The keys that the hub had when it was last asked.
struct Refetched {
    keys: Vec<Key>,
    at_ms: u64,
}

fn decode(keys: &[Jwk]) -> Vec<Key> {
    keys.iter().filter_map(|jwk| Key::decode(jwk).ok()).collect()
}

impl KeySets {
    pub(super) fn load(config: &Config) -> Self {
        let sets = config.signing_keys.iter().map(|set| KeySet {
            keys: decode(&set.keys),
            origin: set.origin.clone(),
            refetched: Rc::default(),
            stale_since: set.stale_since,
        });
        Self { sets: sets.collect() }
    }

    /// Keeps the keys that the hub has given for the sets that are unchanged.
    pub(in crate::engine) fn keep_refetched(&mut self, previous: &Self) {
        for earlier in previous.sets.iter().filter(|set| set.refetched.borrow().is_some()) {
            // If the config's keys have changed they are the newer, and may have dropped one.
            let is_unchanged = |set: &&mut KeySet| {
                let fingerprint = |key: &Key| key.fingerprint;
                set.origin == earlier.origin
                    && set.keys.iter().map(fingerprint).eq(earlier.keys.iter().map(fingerprint))
            };
            for set in self.sets.iter_mut().filter(is_unchanged) {
                set.refetched = earlier.refetched.clone();
            }
        }
    }

    pub(in crate::engine) fn keys_stale_since(&self) -> Option<u64> {
        self.sets.iter().filter_map(|set| set.stale_since).min()
    }

    pub(in crate::engine) fn may_refetch(&self, set: Index, now_ms: u64) -> Option<&str> {
        let set = self.sets.get(set as usize)?;
        let is_cooling = set
            .refetched
            .borrow()
            .as_ref()
            .is_some_and(|refetched| now_ms.abs_diff(refetched.at_ms) < REFETCH_COOLDOWN_MS);
        set.origin.as_deref().filter(|_| !is_cooling)
    }

    /// `keys` is empty if the hub could not say.
    pub(in crate::engine) fn refetched(&self, set: Index, keys: &[Jwk], now_ms: u64) {
        if let Some(set) = self.sets.get(set as usize) {
            set.refetched.replace(Some(Refetched { keys: decode(keys), at_ms: now_ms }));
        }
    }

    /// Returns the token's claims.
    pub(super) fn verify(
        &self,
        expected: &Expected,
        token: &str,
        context: &RequestContext<'_>,
        verified_tokens: &VerifiedTokens,
    ) -> Result<Value, Unidentified> {
        let now_ms = context.now_ms();
        let is_usable = |set: &&KeySet| {
            !set.keys.is_empty()
                && set
                    .stale_since
                    .is_none_or(|since| (now_ms / 1000).saturating_sub(since) < STALE_KEYS_LAST_SECONDS)
        };
        let Some(set) = self.sets.get(expected.keys as usize).filter(is_usable) else {
            Parts::split(token)?;
            return Err(Failure::Unverifiable("the issuer's signing keys are unavailable").into());
        };
        set.refetched
            .borrow_mut()
            .take_if(|refetched| now_ms.abs_diff(refetched.at_ms) >= REFETCHED_KEYS_LAST_MS);
        let mut cache = verified_tokens.0.borrow_mut();
        let (owner, end) = (context.owner(), *token.as_bytes().last_chunk().ok_or(MALFORMED)?);
        let known = cache.find(owner, end, |verified| {
            (*verified.token == *token && set.has(&verified.key)).then(|| verified.claims.clone())
        });
        let claims = match known {
            Some(claims) => claims,
            None => {
                let to_refetch = self.may_refetch(expected.keys, now_ms).map(|_| expected.keys);
                let verified = set.verify(token, context, to_refetch)?;
                let claims = verified.claims.clone();
                cache.insert(owner, end, verified, token.len());
                claims
            }
        };
        expected.check(&claims, now_ms as f64 / 1000.0)?;
        Ok(claims)
    }
}

struct Parts<'a> {
    header: Value,
    signed: &'a str,
    payload: &'a str,
    signature: Vec<u8>,
}

impl<'a> Parts<'a> {
    fn split(token: &'a str) -> Result<Self, Failure> {
        let (signed, signature) = token.rsplit_once('.').ok_or(MALFORMED)?;
        let (header, payload) = signed.split_once('.').ok_or(MALFORMED)?;
        Ok(Self {
            header: object(header)?,
            signed,
            payload,
            signature: URL_SAFE_NO_PAD.decode(signature).map_err(|_| MALFORMED)?,
        })
    }
}

fn object(encoded: &str) -> Result<Value, Failure> {
    let json = URL_SAFE_NO_PAD.decode(encoded).map_err(|_| MALFORMED)?;
    serde_json::from_slice(&json).ok().filter(|value| matches!(value, Value::Map(_))).ok_or(MALFORMED)
}

impl KeySet {
    fn has(&self, fingerprint: &Fingerprint) -> bool {
        let is_among = |keys: &[Key]| keys.iter().any(|key| key.fingerprint == *fingerprint);
        is_among(&self.keys)
            || self.refetched.borrow().as_ref().is_some_and(|refetched| is_among(&refetched.keys))
    }

    /// `to_refetch` is this set's index, if the hub could be asked for it.
    fn verify(
        &self,
        token: &str,
        context: &RequestContext<'_>,
        to_refetch: Option<Index>,
    ) -> Result<Verified, Unidentified> {
        let Parts { header, signed, payload, signature } = Parts::split(token)?;
        let algorithm = header.get("alg").and_then(Value::as_str).ok_or(MALFORMED)?;
        if header.get("crit").is_some() {
            return Err(Failure::Invalid("the token has critical extensions").into());
        }
        let id = header.get("kid").and_then(Value::as_str);
        let is_named = |key: &&Key| id.is_none() || key.id.is_none() || key.id.as_deref() == id;
        let refetched = self.refetched.borrow();
        let mut known = [&self.keys].into_iter().chain(refetched.as_ref().map(|refetched| &refetched.keys));
        let named = known
            .find(|keys| keys.iter().any(|key| is_named(&key)))
            .ok_or(Failure::UnknownKey(to_refetch))?
            .iter()
            .filter(is_named);
        let mut suited = named.filter(|key| key.is_for(algorithm)).take(MAX_KEYS_TRIED).peekable();
        if suited.peek().is_none() {
            return Err(
                Failure::Invalid("the token's algorithm is not one that the issuer's key is for").into()
            );
        }
        for key in suited {
            context.begin_verification()?;
            if key.verify(algorithm, signed.as_bytes(), &signature, context.host) {
                return Ok(Verified { token: token.into(), claims: object(payload)?, key: key.fingerprint });
            }
        }
        Err(Failure::Invalid("the token's signature is wrong").into())
    }
}

impl Expected {
    fn check(&self, claims: &Value, now: f64) -> Result<(), Failure> {
        let ensure = |holds: bool, reason| if holds { Ok(()) } else { Err(Failure::Invalid(reason)) };
        let if_absent = self.optional_expiry.then_some(f64::INFINITY);
        let expiry = claims.get("exp").map_or(if_absent, Value::as_f64);
        let expiry = expiry.ok_or(Failure::Invalid("the token has no expiry"))?;
        ensure(now < expiry + CLOCK_SKEW_SECONDS, "the token has expired")?;
        let has_started =
            |start: &Value| start.as_f64().is_some_and(|start| start - CLOCK_SKEW_SECONDS <= now);
        ensure(claims.get("nbf").is_none_or(has_started), "the token is not valid yet")?;
        let issuer = claims.get("iss").and_then(Value::as_str);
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
            self.audiences.is_empty() || claims.get("aud").is_some_and(names_us),
            "the token is for another audience",
        )
    }
}
