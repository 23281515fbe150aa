//! A bounded table of records in the memory that all workers share.
//!
//! Shared keys can never be deleted, so there is a fixed number of them. Each is a shard of a few records,
//! and is replaced whole by compare-and-swap. A record is 12 bytes of id, 4 of owner, and little-endian
//! words: one of expiry and worth, and then its own.

use std::cell::OnceCell;

use siphasher::sip::SipHasher13;

use super::host::{Host, VersionedValue};

const SEED_KEY: &str = "postern/1/seed";
const SHARDS: u64 = 8192;
const HEAD_WORDS: usize = 3;
const ID_BYTES: usize = 12;
/// Each owner may have this fraction of a shard's capacity even when others have filled it,
const RESERVE: usize = 4;
/// until the shard is this many times its capacity.
const OVERFLOW: usize = 4;

/// A swap fails only because another succeeded, so this many failures in a row mean a hostile writer.
pub(super) const MAX_ATTEMPTS: usize = 1000;

/// In a table that allows it, a record of this priority is never evicted.
pub(super) const PINNED: u8 = u8::MAX;

pub(super) type Id = [u8; 16];

#[derive(Clone, Copy)]
pub(super) struct Record<const WORDS: usize> {
    pub(super) expires_ms: u64,
    /// A full shard forgets the record with the least first.
    pub(super) eviction_priority: u8,
    pub(super) words: [u64; WORDS],
}

pub(super) struct Shards<const WORDS: usize> {
    /// Its digit is the version of the records' layout.
    prefix: &'static [u8; 11],
    records_per_shard: usize,
    allows_pinning: bool,
    /// Random, so that nobody can aim a flood at one record's shard.
    placement: OnceCell<SipHasher13>,
}

/// A shard as it was read, and one record in it.
pub(super) struct Slot<const WORDS: usize> {
    key: [u8; 14],
    stored: VersionedValue,
    capacity: usize,
    allows_pinning: bool,
    place: Place,
    pub(super) record: Option<Record<WORDS>>,
}

enum Place {
    /// The offset of the record, which may have expired.
    At(usize),
    /// The id and owner that a new record would start with.
    New(Id),
}

fn word(record: &[u8], position: usize) -> u64 {
    record.as_chunks().0.get(position).map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

impl<const WORDS: usize> Shards<WORDS> {
    pub(super) fn new(prefix: &'static [u8; 11], records_per_shard: usize) -> Self {
        Self { prefix, records_per_shard, allows_pinning: false, placement: OnceCell::new() }
    }

    pub(super) fn with_pinning(self) -> Self {
        Self { allows_pinning: true, ..self }
    }

    pub(super) fn read(&self, host: &dyn Host, id: &Id, owner: u64, now_ms: u64) -> Slot<WORDS> {
        let placement = self.placement.get_or_init(|| SipHasher13::new_with_key(&shared_seed(host)));
        let number = placement.hash(id) % SHARDS;
        let mut key = [0; 14];
        key[..11].copy_from_slice(self.prefix);
        key[11..].copy_from_slice(&[10, 5, 0].map(|shift| b'A' + (number >> shift & 31) as u8));
        let stored = host.load(str::from_utf8(&key).unwrap_or_default());
        let mut records = stored.value.chunks_exact(Slot::<WORDS>::BYTES).enumerate();
        // The first word settles it for nearly every record, and is much the quicker to compare.
        let found = records.find(|(_, record)| {
            word(record, 0) == word(id, 0) && record.first_chunk::<ID_BYTES>() == id.first_chunk()
        });
        let record = found.map(|(_, record)| Record {
            expires_ms: word(record, 2) >> 8,
            eviction_priority: word(record, 2) as u8,
            words: std::array::from_fn(|position| word(record, HEAD_WORDS + position)),
        });
        let place =
            found.map(|(position, _)| Place::At(position * Slot::<WORDS>::BYTES)).unwrap_or_else(|| {
                // Keyed, so that nobody can choose a namespace that passes for another tenant.
                let mut head = *id;
                head[ID_BYTES..]
                    .copy_from_slice(&(placement.hash(&owner.to_le_bytes()) as u32).to_le_bytes());
                Place::New(head)
            });
        Slot {
            key,
            capacity: self.records_per_shard,
            allows_pinning: self.allows_pinning,
            place,
            record: record.filter(|record| now_ms < record.expires_ms),
            stored,
        }
    }
}

impl<const WORDS: usize> Slot<WORDS> {
    const BYTES: usize = (HEAD_WORDS + WORDS) * 8;

    fn live(stored: &[u8], capacity: usize, now_ms: u64) -> Vec<&[u8]> {
        let all = stored.chunks_exact(Self::BYTES).take(capacity * OVERFLOW);
        all.filter(|other| word(other, 2) >> 8 > now_ms).collect()
    }

    /// Whether a new record would evict one that is pinned. Ask this before [`Self::write`].
    pub(super) fn is_blocked(&self, now_ms: u64) -> bool {
        let Place::New(head) = &self.place else { return false };
        if !self.allows_pinning || self.stored.value.len() < self.capacity * Self::BYTES {
            return false;
        }
        let live = Self::live(&self.stored.value, self.capacity, now_ms);
        let victim = victim(&live, head, self.capacity).and_then(|position| live.get(position));
        victim.is_some_and(|record| word(record, 2) as u8 == PINNED)
    }

    /// Puts `record` in the slot, or empties it. Says whether a live record was forgotten to make room;
    /// `None` if another worker wrote first.
    pub(super) fn write(self, host: &dyn Host, record: Option<Record<WORDS>>, now_ms: u64) -> Option<bool> {
        let (mut value, position, evicted) = match self.place {
            Place::At(position) => (self.stored.value, position, false),
            Place::New(_) if record.is_none() => return Some(false),
            Place::New(head) => {
                let mut live = Self::live(&self.stored.value, self.capacity, now_ms);
                let evicted =
                    victim(&live, &head, self.capacity).map(|position| live.swap_remove(position)).is_some();
                let position = live.len() * Self::BYTES;
                live.push(&head);
                let mut value = live.concat();
                value.resize(position + Self::BYTES, 0);
                (value, position, evicted)
            }
        };
        // An emptied record is one that has expired.
        let Record { expires_ms, eviction_priority, words } =
            record.unwrap_or(Record { expires_ms: 0, eviction_priority: 0, words: [0; WORDS] });
        let places = value.get_mut(position + size_of::<Id>()..position + Self::BYTES)?.as_chunks_mut().0;
        for (place, word) in
            places.iter_mut().zip([expires_ms << 8 | u64::from(eviction_priority)].into_iter().chain(words))
        {
            *place = word.to_le_bytes();
        }
        host.store(str::from_utf8(&self.key).unwrap_or_default(), &value, self.stored.version)
            .then_some(evicted)
    }
}

fn owner_of(record: &[u8]) -> Option<&[u8]> {
    record.get(ID_BYTES..size_of::<Id>())
}

/// The record that must go for `newcomer`. It is one of the same owner's, unless many have flooded at once.
fn victim(live: &[&[u8]], newcomer: &[u8], capacity: usize) -> Option<usize> {
    let held_with = |record: &[u8]| live.iter().filter(|other| owner_of(other) == owner_of(record)).count();
    let loser = match live.len() {
        length if length < capacity => return None,
        _ if held_with(newcomer) >= capacity / RESERVE => newcomer,
        length if length < capacity * OVERFLOW => return None,
        _ => live.iter().max_by_key(|record| held_with(record))?,
    };
    let candidates = live.iter().enumerate().filter(|(_, record)| owner_of(record) == owner_of(loser));
    // By worth, and then by expiry.
    candidates.min_by_key(|(_, record)| word(record, 2).rotate_right(8)).map(|(position, _)| position)
}

/// Applies `change` to a value that is a list of words, as one step among the workers, and returns what it does.
pub(super) fn update_words<T>(host: &dyn Host, key: &str, change: impl Fn(&mut Vec<u64>) -> T) -> Option<T> {
    (0..MAX_ATTEMPTS).find_map(|_| {
        let stored = host.load(key);
        let mut words = words_of(&stored.value);
        let result = change(&mut words);
        let value: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        (value == stored.value || host.store(key, &value, stored.version)).then_some(result)
    })
}

pub(super) fn words_of(value: &[u8]) -> Vec<u64> {
    value.as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes)).collect()
}

/// The same for all workers of one proxy process. The first to get here chooses it.
pub(super) fn shared_seed(host: &dyn Host) -> [u8; 16] {
    if host.load(SEED_KEY).version.is_none() {
        host.store(SEED_KEY, &host.random(), None);
    }
    host.load(SEED_KEY).value.try_into().unwrap_or_default()
}
