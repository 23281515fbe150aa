//! A table with one slot for each hash, where a new entry replaces the old.
//!
//! Nothing is searched, so a client that makes keys collide slows no look-up. It can only make others go through
//! the pipeline, as they would have done without the table.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use foldhash::fast::FixedState;

pub(super) struct Slots<T> {
    /// It is a power of two.
    count: usize,
    /// It is empty until the first entry is set.
    entries: RefCell<Vec<Option<Rc<T>>>>,
}

impl<T> Slots<T> {
    pub(super) fn new(least_count: usize) -> Self {
        Self { count: least_count.next_power_of_two(), entries: RefCell::default() }
    }

    /// The entry may be another key's.
    #[inline(always)]
    pub(super) fn get(&self, key: impl Hash) -> Option<Rc<T>> {
        self.entries.borrow().get(self.position(key))?.clone()
    }

    pub(super) fn clear(&self) {
        self.entries.borrow_mut().clear();
    }

    pub(super) fn set(&self, key: impl Hash, entry: Rc<T>) {
        let mut entries = self.entries.borrow_mut();
        entries.resize(self.count, None);
        if let Some(slot) = entries.get_mut(self.position(key)) {
            *slot = Some(entry);
        }
    }

    #[inline(always)]
    #[expect(clippy::manual_hash_one, reason = "that would not be inlined")]
    fn position(&self, key: impl Hash) -> usize {
        let mut hasher = FixedState::default().build_hasher();
        key.hash(&mut hasher);
        hasher.finish() as usize & (self.count - 1)
    }
}
