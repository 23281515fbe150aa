//! A table with a few slots for each hash, where a new entry replaces the oldest of those.
//!
//! No more are searched, so a client that makes keys collide slows no look-up by much. It can only make others go
//! through the pipeline, as they would have done without the table.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use foldhash::fast::FixedState;

/// With one, two busy keys with the same hash would keep replacing each other.
const SLOTS_FOR_A_HASH: usize = 4;

/// The newest is first.
type Set<T> = [Option<Rc<T>>; SLOTS_FOR_A_HASH];

/// What an entry is found by.
pub(super) trait Key<T>: Hash {
    fn is_of(&self, entry: &T) -> bool;
}

pub(super) struct Slots<T> {
    /// It is a power of two.
    set_count: usize,
    /// It is empty until the first entry is set.
    sets: RefCell<Vec<Set<T>>>,
}

impl<T> Slots<T> {
    pub(super) fn new(least_count: usize) -> Self {
        Self { set_count: (least_count / SLOTS_FOR_A_HASH).next_power_of_two(), sets: RefCell::default() }
    }

    #[inline(always)]
    pub(super) fn get(&self, key: &impl Key<T>) -> Option<Rc<T>> {
        for slot in self.sets.borrow().get(self.position(key))? {
            let entry = slot.as_ref()?;
            if key.is_of(entry) {
                return Some(entry.clone());
            }
        }
        None
    }

    pub(super) fn clear(&self) {
        self.sets.borrow_mut().clear();
    }

    pub(super) fn set(&self, key: &impl Key<T>, entry: Rc<T>) {
        let mut sets = self.sets.borrow_mut();
        sets.resize(self.set_count, Set::default());
        // Each entry moves one slot on, up to the key's earlier one or an empty slot.
        let mut moving = entry;
        for slot in sets.get_mut(self.position(key)).into_iter().flatten() {
            match slot.replace(moving) {
                Some(earlier) if !key.is_of(&earlier) => moving = earlier,
                _ => break,
            }
        }
    }

    #[inline(always)]
    #[expect(clippy::manual_hash_one, reason = "that would not be inlined")]
    fn position(&self, key: &impl Hash) -> usize {
        let mut hasher = FixedState::default().build_hasher();
        key.hash(&mut hasher);
        hasher.finish() as usize & (self.set_count - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Key<(u8, u8)> for u8 {
        fn is_of(&self, entry: &(u8, u8)) -> bool {
            entry.0 == *self
        }
    }

    #[test]
    fn a_keys_new_entry_replaces_its_own_and_only_a_fifth_key_pushes_out_the_oldest() {
        let one_set = Slots::new(SLOTS_FOR_A_HASH);
        let values = || [1_u8, 2, 3, 4, 5].map(|key| one_set.get(&key).map(|entry: Rc<(u8, u8)>| entry.1));
        for (key, value) in [(1_u8, 10), (2, 20), (3, 30), (4, 40), (2, 21), (2, 22)] {
            one_set.set(&key, Rc::new((key, value)));
        }
        assert_eq!(values(), [Some(10), Some(22), Some(30), Some(40), None]);
        one_set.set(&5, Rc::new((5, 50)));
        assert_eq!(values(), [None, Some(22), Some(30), Some(40), Some(50)]);
    }
}
