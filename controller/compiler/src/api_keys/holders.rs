//! Finds API keys by who holds them, for tools that show one caller among a million.

use std::collections::HashSet;
use std::sync::Arc;

use postern_api::{ObjectKey, kinds};

use super::key::{Key, Section};
use crate::model::key_set::KeySet;
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;

/// A label such as a plan's name is on very many keys.
const MAX_FOUND: usize = 100;

pub struct HeldKey<'s> {
    /// The Secret or the ApiKeySet.
    pub source: &'s ObjectKey,
    pub name: &'s str,
    pub labels: Vec<(&'s str, &'s str)>,
    /// In seconds since 1970.
    pub expiry: Option<u64>,
    pub sha256: [u8; 32],
}

fn find<'s>(snapshot: &'s Snapshot, is_wanted: impl Fn(Key<'s>) -> bool) -> Vec<HeldKey<'s>> {
    let rules = snapshot.policies().flat_map(|(_, policy)| &policy.rules);
    let entries: HashSet<&String> =
        rules.filter_map(|rule| rule.auth_method()?.key_secrets()).flat_map(|query| &query.entries).collect();
    let entries: Vec<String> = entries.into_iter().cloned().collect();
    let sources = snapshot.of_kind(&kinds::SECRET).chain(snapshot.of_kind(&kinds::API_KEY_SET));
    let keys = sources.flat_map(|source| Key::all_in(source, &entries)).filter(|key| is_wanted(*key));
    let held = |key: Key<'s>| HeldKey {
        source: &key.source.key,
        name: key.name(),
        labels: key.pairs(Section::Labels).collect(),
        expiry: key.expiry,
        sha256: *key.sha256,
    };
    keys.take(MAX_FOUND).map(held).collect()
}

/// The keys of that name. With none, those with it in a label or an annotation, which a policy's `subject` may read.
pub fn keys_of<'s>(snapshot: &'s Snapshot, subject: &str) -> Vec<HeldKey<'s>> {
    let named = find(snapshot, |key| key.name() == subject);
    if !named.is_empty() {
        return named;
    }
    find(snapshot, |key| {
        key.pairs(Section::Labels).chain(key.pairs(Section::Annotations)).any(|(_, value)| value == subject)
    })
}

pub fn keys_named_like<'s>(snapshot: &'s Snapshot, part: &str) -> Vec<HeldKey<'s>> {
    find(snapshot, |key| key.name().contains(part))
}

/// A copy that is quick to compile, and gives the same verdicts for requests with these keys or with none.
pub fn with_only_keys(snapshot: &Snapshot, digests: &[[u8; 32]]) -> Snapshot {
    let mut copy = snapshot.clone();
    for object in copy.objects.values_mut() {
        let Body::KeySet(set) = &object.body else { continue };
        // With its first key, a set is not taken for an empty one.
        let kept = set
            .keys
            .iter()
            .enumerate()
            .filter(|(position, key)| *position == 0 || digests.contains(&key.sha256));
        let set = KeySet {
            keys: Arc::new(kept.map(|(_, key)| key.clone()).collect()),
            standing: set.standing,
            ..KeySet::default()
        };
        *object = Arc::new(Object {
            key: object.key.clone(),
            api_version: object.api_version.clone(),
            meta: object.meta.clone(),
            body: Body::KeySet(set),
            problems: object.problems.clone(),
        });
    }
    copy
}
