//! Builds a table in which equal entries stand once.

use std::collections::HashMap;
use std::hash::Hash;

use postern_shared::config::Index;

pub(super) struct Interner<T>(HashMap<T, Index>);

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub(super) fn add(&mut self, entry: T) -> Index {
        let next = self.0.len() as Index;
        *self.0.entry(entry).or_insert(next)
    }

    /// In the order in which they were first added.
    pub(super) fn into_table(self) -> Vec<T> {
        let mut entries: Vec<_> = self.0.into_iter().collect();
        entries.sort_unstable_by_key(|(_, index)| *index);
        entries.into_iter().map(|(entry, _)| entry).collect()
    }
}
