//! What one worker remembers of tokens, certificates and answers. Each tenant has a part of its own.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use foldhash::fast::FixedState;

/// The weight that one generation may hold. Parsed values take a few times as much again.
const GENERATION_BYTES: usize = 1024 * 1024;
/// Past this, the tenant that holds most loses its older entries.
const TOTAL_BYTES: usize = 8 * GENERATION_BYTES;

pub(super) struct Cache<K, V> {
    by_owner: BTreeMap<u64, Part<K, V>>,
    bytes: usize,
}

/// When the young generation is full the old one is dropped, which keeps the entries in recent use.
struct Part<K, V> {
    young: Generation<K, V>,
    old: Generation<K, V>,
}

struct Entry<V> {
    value: V,
    bytes: usize,
}

struct Generation<K, V> {
    /// Keys are digests or signatures, and a generation is small, so making them collide gains a client little.
    entries: HashMap<K, Entry<V>, FixedState>,
    /// All that was ever put in, since the table does not shrink when an entry leaves.
    bytes: usize,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self { by_owner: BTreeMap::new(), bytes: 0 }
    }
}

impl<K, V> Default for Generation<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::default(), bytes: 0 }
    }
}

impl<K, V> Part<K, V> {
    fn bytes(&self) -> usize {
        self.young.bytes + self.old.bytes
    }

    /// Drops the old generation, and returns its weight.
    fn age(&mut self) -> usize {
        std::mem::replace(&mut self.old, std::mem::take(&mut self.young)).bytes
    }
}

impl<K: Hash + Eq + Copy, V> Cache<K, V> {
    #[inline(always)]
    pub(super) fn has(&self, owner: u64, key: K) -> bool {
        let is_in = |generation: &Generation<K, V>| generation.entries.contains_key(&key);
        self.by_owner.get(&owner).is_some_and(|part| is_in(&part.young) || is_in(&part.old))
    }

    /// What `read` makes of the entry, if there is one.
    pub(super) fn find<T>(&mut self, owner: u64, key: K, read: impl FnOnce(&V) -> Option<T>) -> Option<T> {
        let part = self.by_owner.get_mut(&owner)?;
        if let Some(Entry { value, .. }) = part.young.entries.get(&key) {
            return read(value);
        }
        let found = read(&part.old.entries.get(&key)?.value)?;
        let Entry { value, bytes } = part.old.entries.remove(&key)?;
        self.insert(owner, key, value, bytes);
        Some(found)
    }

    pub(super) fn insert(&mut self, owner: u64, key: K, value: V, bytes: usize) {
        self.make_room(bytes);
        let new_part = || Part { young: Generation::default(), old: Generation::default() };
        let part = self.by_owner.entry(owner).or_insert_with(new_part);
        if part.young.bytes + bytes > GENERATION_BYTES {
            self.bytes -= part.age();
        }
        part.young.entries.insert(key, Entry { value, bytes });
        part.young.bytes += bytes;
        self.bytes += bytes;
    }

    fn make_room(&mut self, bytes: usize) {
        while self.bytes + bytes > TOTAL_BYTES
            && let Some(largest) = self.by_owner.values_mut().max_by_key(|part| part.bytes())
        {
            self.bytes -= largest.age();
            self.by_owner.retain(|_, part| part.bytes() > 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floods_by_other_tenants_evict_nothing_of_a_light_ones() {
        let mut cache = Cache::default();
        cache.insert(0, 0, "kept", 1_000);
        for key in 0..30_000 {
            cache.insert(1 + key % 20, key, "junk", 1_000);
            assert!(cache.bytes <= TOTAL_BYTES);
        }
        assert_eq!(cache.find(0, 0, |value| Some(*value)), Some("kept"));
        assert_eq!(cache.find(1, 0, |value| Some(*value)), None);
    }
}
