//! A bounded table of records in the memory that all workers share.
//!
//! Shared keys can never be deleted, so there is a fixed number of them. Each is a shard of a few records,
//! and is replaced whole by compare-and-swap. A record is little-endian words: two of id, one of expiry
//! and worth, and then its own.

use std::cell::OnceCell;

use siphasher::sip::SipHasher13;

use super::{Host, Shared};

const SEED_KEY: &str = "postern/1/seed";
const SHARDS: u64 = 8192;
const HEAD_WORDS: usize = 3;

/// A swap fails only because another succeeded, so this many failures in a row mean a hostile writer.
pub(super) const MAX_ATTEMPTS: usize = 1000;

pub(super) type Id = [u8; 16];

#[derive(Clone, Copy)]
pub(super) struct Record<const WORDS: usize> {
    pub(super) expires_ms: u64,
    /// A full shard forgets the record with the least first.
    pub(super) worth: u8,
    pub(super) words: [u64; WORDS],
}

pub(super) struct Shards<const WORDS: usize> {
    /// Its digit is the version of the records' layout.
    prefix: &'static [u8; 11],
    records_per_shard: usize,
    /// Random, so that nobody can aim a flood at one record's shard.
    placement: OnceCell<SipHasher13>,
}

/// A shard as it was read, and one record in it.
pub(super) struct Slot<const WORDS: usize> {
    key: [u8; 14],
    id: Id,
    stored: Shared,
    capacity: usize,
    pub(super) record: Option<Record<WORDS>>,
}

fn word(record: &[u8], at: usize) -> u64 {
    record.as_chunks().0.get(at).map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

impl<const WORDS: usize> Shards<WORDS> {
    pub(super) fn new(prefix: &'static [u8; 11], records_per_shard: usize) -> Self {
        Self { prefix, records_per_shard, placement: OnceCell::new() }
    }

    pub(super) fn read(&self, host: &dyn Host, id: &Id, now_ms: u64) -> Slot<WORDS> {
        let number =
            self.placement.get_or_init(|| SipHasher13::new_with_key(&shared_seed(host))).hash(id) % SHARDS;
        let mut key = [0; 14];
        key[..11].copy_from_slice(self.prefix);
        key[11..].copy_from_slice(&[10, 5, 0].map(|shift| b'A' + (number >> shift & 31) as u8));
        let stored = host.load(str::from_utf8(&key).unwrap_or_default());
        let found =
            stored.value.chunks_exact(Slot::<WORDS>::BYTES).find(|record| record.starts_with(id)).map(
                |record| Record {
                    expires_ms: word(record, 2) >> 8,
                    worth: word(record, 2) as u8,
                    words: std::array::from_fn(|at| word(record, HEAD_WORDS + at)),
                },
            );
        Slot {
            key,
            id: *id,
            capacity: self.records_per_shard,
            record: found.filter(|record| now_ms < record.expires_ms),
            stored,
        }
    }
}

impl<const WORDS: usize> Slot<WORDS> {
    const BYTES: usize = (HEAD_WORDS + WORDS) * 8;

    /// Puts `record` in the slot, or empties it. Says whether a live record was forgotten to make room;
    /// `None` if another worker wrote first.
    pub(super) fn write(self, host: &dyn Host, record: Option<Record<WORDS>>, now_ms: u64) -> Option<bool> {
        let all = self.stored.value.chunks_exact(Self::BYTES);
        let others =
            all.filter(|other| !other.starts_with(&self.id) && word(other, 2) >> 8 > now_ms).enumerate();
        let is_full = record.is_some()
            && self.stored.value.len() >= self.capacity * Self::BYTES
            && others.clone().count() >= self.capacity;
        // By worth, and then by expiry.
        let evicted = is_full
            .then(|| others.clone().min_by_key(|(_, other)| word(other, 2).rotate_right(8)))
            .flatten()
            .map(|(at, _)| at);

        let mut value = Vec::with_capacity(self.stored.value.len() + Self::BYTES);
        others
            .filter(|(at, _)| Some(*at) != evicted)
            .take(self.capacity)
            .for_each(|(_, other)| value.extend_from_slice(other));
        if let Some(Record { expires_ms, worth, words }) = record {
            value.extend_from_slice(&self.id);
            [expires_ms << 8 | u64::from(worth)]
                .iter()
                .chain(&words)
                .for_each(|word| value.extend_from_slice(&word.to_le_bytes()));
        }
        host.store(str::from_utf8(&self.key).unwrap_or_default(), &value, self.stored.version)
            .then_some(is_full)
    }
}

/// The same for all workers of one proxy process. The first to get here chooses it.
pub(super) fn shared_seed(host: &dyn Host) -> [u8; 16] {
    if host.load(SEED_KEY).version.is_none() {
        host.store(SEED_KEY, &host.random(), None);
    }
    host.load(SEED_KEY).value.try_into().unwrap_or_default()
}
