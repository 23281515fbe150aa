//! What one worker remembers of tokens, certificates and answers. A new config starts afresh.

use std::collections::HashMap;
use std::hash::Hash;

/// The weight that one generation may hold. Parsed values take a few times as much again.
const GENERATION_BYTES: usize = 1024 * 1024;

/// When the young generation is full the old one is dropped, which keeps the entries in recent use.
pub(super) struct Cache<K, V> {
    /// Each with its weight.
    young: HashMap<K, (V, usize)>,
    old: HashMap<K, (V, usize)>,
    young_bytes: usize,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self { young: HashMap::new(), old: HashMap::new(), young_bytes: 0 }
    }
}

impl<K: Hash + Eq + Copy, V> Cache<K, V> {
    /// What `read` makes of the entry, if there is one.
    pub(super) fn find<T>(&mut self, key: K, read: impl FnOnce(&V) -> Option<T>) -> Option<T> {
        if let Some((value, _)) = self.young.get(&key) {
            return read(value);
        }
        let (value, bytes) = self.old.remove(&key)?;
        read(&value).inspect(|_| self.insert(key, value, bytes))
    }

    pub(super) fn insert(&mut self, key: K, value: V, bytes: usize) {
        if self.young_bytes + bytes > GENERATION_BYTES {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(key, (value, bytes));
    }
}
