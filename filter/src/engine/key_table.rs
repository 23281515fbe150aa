//! One worker's copy of a table of API keys that the hub serves.
//!
//! It is not in shared memory, where any plugin on the proxy could write itself a key. It is whole, so a wrong key costs
//! no call, and a right one needs no hub.

use std::cell::{Cell, RefCell};

use postern_shared::hub::api_keys::{Held, KeyDigest, MAX_AGE_MS, MISSING, SHARDS, find_row};
use sha2::{Digest as _, Sha256};

pub(super) struct KeyTable {
    pub(super) id: String,
    shards: RefCell<Vec<Shard>>,
    fingerprint: RefCell<String>,
    /// When it was last known to be right, or else when its first shard came.
    confirmed_ms: Cell<Option<u64>>,
    /// The hub has said that its own differs, or has not been asked yet.
    is_behind: Cell<bool>,
    /// It rises whenever a key may have been revoked.
    changes: Cell<u64>,
}

#[derive(Clone, Default)]
struct Shard {
    version: u64,
    content: Box<[u8]>,
}

/// The shard that would have the key has not come.
pub(super) struct MissingShard(pub(super) u8);

/// Names a whole table by its shards' versions.
pub fn key_table_fingerprint(versions: impl Iterator<Item = u64>) -> String {
    let digest = versions.fold(Sha256::new(), |digest, version| digest.chain_update(version.to_le_bytes()));
    hex::encode(digest.finalize().get(..16).unwrap_or_default())
}

impl KeyTable {
    pub(super) fn new(id: String) -> Self {
        Self {
            id,
            shards: RefCell::default(),
            fingerprint: RefCell::default(),
            confirmed_ms: Cell::new(None),
            is_behind: Cell::new(true),
            changes: Cell::new(0),
        }
    }

    pub(super) fn changes(&self) -> u64 {
        self.changes.get()
    }

    pub(super) fn is_behind(&self) -> bool {
        self.is_behind.get()
    }

    pub(super) fn has_shard(&self, number: u8) -> bool {
        self.shards.borrow().get(usize::from(number)).is_some_and(|shard| shard.version != MISSING)
    }

    /// Gives `read` the key's row, if there is such a key.
    pub(super) fn find<T>(
        &self,
        digest: &KeyDigest,
        read: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<Option<T>, MissingShard> {
        let ([number, ..], shards) = (*digest, self.shards.borrow());
        let shard = shards.get(usize::from(number)).filter(|shard| shard.version != MISSING);
        Ok(find_row(&shard.ok_or(MissingShard(number))?.content, digest).and_then(read))
    }

    pub(super) fn held(&self) -> Held {
        Held { id: self.id.clone(), fingerprint: self.fingerprint.borrow().clone(), ..Held::default() }
    }

    pub(super) fn versions(&self) -> Vec<u64> {
        let shards = self.shards.borrow();
        (0..SHARDS).map(|number| shards.get(number).map_or(MISSING, |shard| shard.version)).collect()
    }

    /// Takes the shards of one reply, as their numbers, versions and contents.
    pub(super) fn update<'a>(&self, sent: impl Iterator<Item = (u8, u64, &'a [u8])>, now_ms: u64) {
        let (mut shards, mut has_changed) = (self.shards.borrow_mut(), false);
        for (number, version, content) in sent {
            shards.resize(SHARDS, Shard::default());
            if let Some(shard) = shards.get_mut(usize::from(number)) {
                self.changes.update(|changes| changes + u64::from(shard.version != MISSING));
                (*shard, has_changed) = (Shard { version, content: content.into() }, true);
            }
        }
        if has_changed {
            self.confirmed_ms.update(|confirmed_ms| confirmed_ms.or(Some(now_ms)));
            let versions = || shards.iter().map(|shard| shard.version);
            if versions().all(|version| version != MISSING) {
                self.fingerprint.replace(key_table_fingerprint(versions()));
            }
        }
    }

    /// `fingerprint` is the hub's, if that knows the table. `current_ms` is a time when the hub's was surely right.
    pub(super) fn compare(&self, fingerprint: Option<&str>, current_ms: Option<u64>) {
        let is_same = fingerprint == Some(&self.fingerprint.borrow());
        self.is_behind.set(fingerprint.is_some() && !is_same);
        if is_same && current_ms.is_some() {
            self.confirmed_ms.set(current_ms);
        }
    }

    /// This bounds how long a revoked key can work on a proxy that is cut off from the hub.
    pub(super) fn forget_if_too_old(&self, now_ms: u64) {
        if self.confirmed_ms.get().is_some_and(|time| now_ms.saturating_sub(time) >= MAX_AGE_MS) {
            self.shards.take();
            self.fingerprint.take();
            self.confirmed_ms.set(None);
            self.is_behind.set(true);
            self.changes.update(|changes| changes + 1);
        }
    }
}
