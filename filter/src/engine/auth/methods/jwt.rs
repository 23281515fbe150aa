//! JSON Web Tokens.

mod claims;
mod token;

pub(in crate::engine::auth) use claims::Expected;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use postern_shared::config::{Config, Index, Jwk, STALE_KEYS_LAST_SECONDS};
use postern_shared::expr::Value;
use postern_shared::hub::REFETCH_COOLDOWN_MS;

use crate::engine::auth::failure::{Failure, Unidentified};
use crate::engine::auth::signature::{Fingerprint, Key};
use crate::engine::cache::Cache;
use crate::engine::context::RequestContext;
use crate::engine::request::are_equal;
use token::{Header, MALFORMED, Parts, object};

const WRONG_SIGNATURE: Failure = Failure::Invalid("the token's signature is wrong");

/// Bounds the work that a token without a `kid` can cause.
const MAX_KEYS_TRIED: usize = 8;

/// How long keys from the hub are used. By then the config has them, or they are asked for again.
const REFETCHED_KEYS_LAST_MS: u64 = 5 * 60 * 1000;

const MAX_USUAL_HEADER_BYTES: usize = 512;

/// A token whose signature is right. It counts for any set that has the key, and for as long as one does.
struct Verified {
    token: Box<str>,
    /// Keeping them is costly, so that waits until the token has come a second time.
    claims: OnceCell<Value>,
    key: Fingerprint,
}

/// What can be said of a token without keeping its claims.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::engine) enum NewToken {
    Valid,
    WrongSignature,
    /// It has come before, or something else is the matter with it.
    Undecided,
}

/// The config's sets of signing keys.
pub(in crate::engine) struct KeySets {
    sets: Vec<KeySet>,
}

/// A token is found by the end of its signature.
#[derive(Clone, Default)]
pub(in crate::engine::auth) struct VerifiedTokens(Rc<RefCell<Cache<[u8; 16], Verified>>>);

struct KeySet {
    keys: Vec<Key>,
    stale_since: Option<u64>,
    origin: Option<String>,
    refetched: Rc<RefCell<Option<Refetched>>>,
    /// That of the last token that was verified.
    usual_header: Cell<Option<Header>>,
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
            usual_header: Cell::new(None),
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

    #[inline(always)]
    fn usable(&self, set: Index, now_ms: u64) -> Option<&KeySet> {
        let set = self.sets.get(set as usize).filter(|set| !set.keys.is_empty())?;
        let is_fresh = |since| (now_ms / 1000).saturating_sub(since) < STALE_KEYS_LAST_SECONDS;
        set.refetched
            .borrow_mut()
            .take_if(|refetched| now_ms.abs_diff(refetched.at_ms) >= REFETCHED_KEYS_LAST_MS);
        set.stale_since.is_none_or(is_fresh).then_some(set)
    }

    /// Does what [`Self::verify`] does with a token that has not come before, but reads only its registered claims.
    #[inline(always)]
    pub(in crate::engine::auth) fn verify_new(
        &self,
        expected: &Expected,
        token: &str,
        context: &RequestContext<'_>,
        verified_tokens: &VerifiedTokens,
    ) -> NewToken {
        let mut cache = verified_tokens.0.borrow_mut();
        let is_new = |end: &&[u8; 16]| !cache.has(context.owner(), **end);
        let Some(end) = token.as_bytes().last_chunk().filter(is_new) else { return NewToken::Undecided };
        // The turn comes first, so that one reading of the clock serves it and the token's times.
        let set = context.take_turn().ok().and_then(|()| self.usable(expected.keys, context.now_ms()));
        let Some(set) = set else { return NewToken::Undecided };
        let (payload, key) = match set.verify(token, context, None) {
            Ok(verified) => verified,
            Err(Unidentified::Failed(WRONG_SIGNATURE)) => return NewToken::WrongSignature,
            Err(_) => return NewToken::Undecided,
        };
        cache.insert(context.owner(), *end, Verified::new(token, key), token.len());
        match expected.parse(payload).map(|claims| expected.check(&claims, context.now_ms())) {
            Some(Ok(_)) => NewToken::Valid,
            _ => NewToken::Undecided,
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
        let Some(set) = self.usable(expected.keys, now_ms) else {
            object(Parts::split(token)?.header)?;
            return Err(Failure::Unverifiable("the issuer's signing keys are unavailable").into());
        };
        if context.has_wrong_signature() {
            return Err(WRONG_SIGNATURE.into());
        }
        let mut cache = verified_tokens.0.borrow_mut();
        let (owner, end) = (context.owner(), *token.as_bytes().last_chunk().ok_or(MALFORMED)?);
        let known = cache.find(owner, end, |verified| {
            let is_same = are_equal(verified.token.as_bytes(), token.as_bytes()) && set.has(&verified.key);
            is_same.then(|| Some((verified.claims()?, verified.key)))?
        });
        // A token that has come once may never come again, and keys from the hub can be replaced at any time.
        let is_settled = known.as_ref().is_some_and(|(_, key)| is_among(&set.keys, key));
        let claims = match known {
            Some((claims, _)) => claims,
            None => {
                let to_refetch = self.may_refetch(expected.keys, now_ms).map(|_| expected.keys);
                let (payload, key) = set.verify(token, context, to_refetch)?;
                let claims = object(payload)?;
                cache.insert(owner, end, Verified::new(token, key), token.len());
                claims
            }
        };
        let ends_at = expected.check(&expected.among(&claims), now_ms)?;
        if is_settled {
            let keys_end_at =
                set.stale_since.map_or(u64::MAX, |since| since.saturating_add(STALE_KEYS_LAST_SECONDS));
            let end_ms = (ends_at as u64).min(keys_end_at).saturating_mul(1000);
            // The largest value would mean that the clock does not matter, and `nbf` depends on it too.
            context.set_credential_lasts_until_ms(end_ms.min(u64::MAX - 1));
        }
        Ok(claims)
    }
}

impl Verified {
    fn new(token: &str, key: Fingerprint) -> Self {
        Self { token: token.into(), claims: OnceCell::new(), key }
    }

    fn claims(&self) -> Option<Value> {
        if let Some(claims) = self.claims.get() {
            return Some(claims.clone());
        }
        let claims = unverified_claims(&self.token)?;
        Some(self.claims.get_or_init(|| claims).clone())
    }
}

/// For a token that something else vouches for.
pub(super) fn unverified_claims(token: &str) -> Option<Value> {
    object(token.split('.').nth(1)?).ok()
}

fn is_among(keys: &[Key], fingerprint: &Fingerprint) -> bool {
    keys.iter().any(|key| key.fingerprint == *fingerprint)
}

impl KeySet {
    fn has(&self, fingerprint: &Fingerprint) -> bool {
        is_among(&self.keys, fingerprint)
            || self
                .refetched
                .borrow()
                .as_ref()
                .is_some_and(|refetched| is_among(&refetched.keys, fingerprint))
    }

    /// Returns the token's payload, and the key that signed it. `to_refetch` is this set's index, if the hub could be asked for it.
    fn verify<'t>(
        &self,
        token: &'t str,
        context: &RequestContext<'_>,
        to_refetch: Option<Index>,
    ) -> Result<(&'t str, Fingerprint), Unidentified> {
        let Parts { header, signed, payload, signature } = Parts::split(token)?;
        let usual =
            self.usual_header.take().filter(|usual| are_equal(usual.encoded.as_bytes(), header.as_bytes()));
        let header = usual.map_or_else(|| Header::parse(header), Ok)?;
        let (algorithm, id) = (header.algorithm.as_str(), header.key_id.as_deref());
        let is_named = |key: &&Key| {
            key.id.as_ref().zip(id).is_none_or(|(own, id)| are_equal(own.as_bytes(), id.as_bytes()))
        };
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
        let mut signer = None;
        for key in suited {
            context.begin_verification()?;
            if key.verify(algorithm, signed.as_bytes(), &signature, context.host) {
                signer = Some(key.fingerprint);
                break;
            }
        }
        let signer = signer.ok_or(WRONG_SIGNATURE)?;
        self.usual_header.set(Some(header).filter(|header| header.encoded.len() <= MAX_USUAL_HEADER_BYTES));
        Ok((payload, signer))
    }
}
