//! Fixed-window counters in the memory that all workers share.
//!
//! Shared keys can never be deleted, so there is a fixed number of them. Each is a shard that holds up to
//! [`ENTRIES_PER_SHARD`] counters, and is replaced whole by compare-and-swap. An entry is the bucket's id
//! (16 bytes), the count and the window's end (8 each, little-endian), and how full it is (1).

use std::cell::OnceCell;

use postern_shared::config::Rate;
use siphasher::sip::SipHasher13;

use crate::engine::{Host, Shared};

/// The digit is the version of the entries' layout.
const KEY_PREFIX: &[u8; 10] = b"postern/1/";
const SEED_KEY: &str = "postern/1/seed";
const SHARDS: u64 = 8192;
const ENTRIES_PER_SHARD: usize = 32;
const ENTRY_BYTES: usize = 33;

/// A swap fails only because another succeeded, so this many failures in a row mean a hostile writer.
const MAX_ATTEMPTS: usize = 1000;

/// A window that ends this much later than any could was opened before the clock stepped back.
const CLOCK_STEP_MS: u64 = 60_000;

#[derive(Clone, Copy)]
pub(super) struct Bucket {
    pub(super) id: [u8; 16],
    pub(super) rate: Rate,
    pub(super) cost: u64,
}

impl Bucket {
    pub(super) fn has_room(&self, level: &Level) -> bool {
        level.used.saturating_add(self.cost) <= self.rate.limit
    }
}

/// A bucket's count. One that has no open window gets the window that a hit would open.
#[derive(Clone, Copy)]
pub(super) struct Level {
    pub(super) used: u64,
    pub(super) ends_ms: u64,
}

pub(super) enum TakeError {
    Full(Level),
    Contended,
}

/// A shard as it was read, and the level of one bucket in it.
pub(super) struct Shard {
    key: [u8; KEY_PREFIX.len() + 3],
    stored: Shared,
    pub(super) level: Level,
}

#[derive(Default)]
pub(super) struct Table {
    /// Places buckets in shards. It is random, so that nobody can aim a flood at one counter's shard.
    placement: OnceCell<SipHasher13>,
}

impl Table {
    pub(super) fn read(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> Shard {
        let number =
            self.placement.get_or_init(|| SipHasher13::new_with_key(&shared_seed(host))).hash(&bucket.id)
                % SHARDS;
        let digits = [10, 5, 0].map(|shift| b'A' + (number >> shift & 31) as u8);
        let mut key = [0; KEY_PREFIX.len() + 3];
        key.iter_mut().zip(KEY_PREFIX.iter().chain(&digits)).for_each(|(slot, byte)| *slot = *byte);
        let stored = host.load(str::from_utf8(&key).unwrap_or_default());

        let fresh = Level { used: 0, ends_ms: now_ms.saturating_add(bucket.rate.window_ms) };
        let is_open = |level: &Level| {
            now_ms < level.ends_ms && level.ends_ms < fresh.ends_ms.saturating_add(CLOCK_STEP_MS)
        };
        let found = entries(&stored.value).iter().find(|entry| entry.starts_with(&bucket.id)).map(level_of);
        Shard { key, level: found.filter(is_open).unwrap_or(fresh), stored }
    }

    /// The level after the charge, and whether a live counter was forgotten to make room.
    pub(super) fn take(
        &self,
        host: &dyn Host,
        bucket: &Bucket,
        now_ms: u64,
        mut shard: Shard,
    ) -> Result<(Level, bool), TakeError> {
        for _ in 0..MAX_ATTEMPTS {
            if !bucket.has_room(&shard.level) {
                return Err(TakeError::Full(shard.level));
            }
            let level = Level { used: shard.level.used + bucket.cost, ..shard.level };
            if let Some(evicted) = shard.write(host, bucket, level, now_ms) {
                return Ok((level, evicted));
            }
            shard = self.read(host, bucket, now_ms);
        }
        Err(TakeError::Contended)
    }

    /// Undoes a charge, unless the window that it was made in has been replaced.
    pub(super) fn give_back(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64, ends_ms: u64) {
        for _ in 0..MAX_ATTEMPTS {
            let shard = self.read(host, bucket, now_ms);
            let level = Level { used: shard.level.used.saturating_sub(bucket.cost), ends_ms };
            if shard.level.ends_ms != ends_ms || shard.write(host, bucket, level, now_ms).is_some() {
                return;
            }
        }
    }
}

impl Shard {
    /// Whether a live counter was evicted; `None` if another worker wrote first.
    fn write(self, host: &dyn Host, bucket: &Bucket, level: Level, now_ms: u64) -> Option<bool> {
        let others = entries(&self.stored.value).iter().filter(|entry| !entry.starts_with(&bucket.id));
        let mut kept: Vec<Entry> = Vec::with_capacity(entries(&self.stored.value).len() + 1);
        kept.extend(others.filter(|entry| level_of(entry).ends_ms > now_ms));
        let evicts = level.used > 0 && kept.len() >= ENTRIES_PER_SHARD;
        if evicts {
            kept.sort_unstable_by_key(|entry| {
                std::cmp::Reverse((entry.last().copied(), level_of(entry).ends_ms))
            });
            kept.truncate(ENTRIES_PER_SHARD - 1);
        }
        if level.used > 0 {
            kept.push(entry(bucket, level));
        }
        host.store(str::from_utf8(&self.key).unwrap_or_default(), kept.as_flattened(), self.stored.version)
            .then_some(evicts)
    }
}

type Entry = [u8; ENTRY_BYTES];

fn entries(shard: &[u8]) -> &[Entry] {
    shard.as_chunks().0
}

fn entry(bucket: &Bucket, level: Level) -> Entry {
    // Rounded down, so only an exhausted counter has the highest fullness and goes last.
    let fullness = level.used.saturating_mul(u8::MAX.into()) / bucket.rate.limit.max(1);
    let mut entry = [u8::try_from(fullness).unwrap_or(u8::MAX); ENTRY_BYTES];
    entry[..16].copy_from_slice(&bucket.id);
    entry[16..24].copy_from_slice(&level.used.to_le_bytes());
    entry[24..32].copy_from_slice(&level.ends_ms.to_le_bytes());
    entry
}

fn level_of(entry: &Entry) -> Level {
    let number = |bytes: &[u8]| bytes.try_into().map_or(0, u64::from_le_bytes);
    Level { used: number(&entry[16..24]), ends_ms: number(&entry[24..32]) }
}

/// The first worker to get here chooses the seed for all.
fn shared_seed(host: &dyn Host) -> [u8; 16] {
    if host.load(SEED_KEY).version.is_none() {
        host.store(SEED_KEY, &host.random(), None);
    }
    host.load(SEED_KEY).value.try_into().unwrap_or_default()
}
