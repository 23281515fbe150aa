//! Tokens whose signatures this worker has verified. A new config, and so a key change, starts afresh.

use std::collections::HashMap;

use postern_shared::config::Index;
use postern_shared::expr::Value;

/// The tokens that one generation may hold. Their claims take a few times as much again.
const GENERATION_BYTES: usize = 1024 * 1024;

/// A key set, and the end of a token's signature.
type Key = (Index, [u8; 16]);

/// When the young generation is full the old one is dropped, which keeps the tokens in recent use.
#[derive(Default)]
pub(super) struct TokenCache {
    young: HashMap<Key, (Box<str>, Value)>,
    old: HashMap<Key, (Box<str>, Value)>,
    young_bytes: usize,
}

impl TokenCache {
    pub(super) fn claims(&mut self, keys: Index, token: &str) -> Option<Value> {
        let key = (keys, *token.as_bytes().last_chunk()?);
        let find = |generation: &HashMap<Key, (Box<str>, Value)>| {
            generation
                .get(&key)
                .filter(|(verified, _)| **verified == *token)
                .map(|(_, claims)| claims.clone())
        };
        find(&self.young)
            .or_else(|| find(&self.old).inspect(|claims| self.insert(keys, token, claims.clone())))
    }

    pub(super) fn insert(&mut self, keys: Index, token: &str, claims: Value) {
        let Some(end) = token.as_bytes().last_chunk() else { return };
        if self.young_bytes + token.len() > GENERATION_BYTES {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += token.len();
        self.young.insert((keys, *end), (token.into(), claims));
    }
}
