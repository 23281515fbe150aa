//! Sliding windows that one replica counts by itself, in slots of the window as the hub does.

use postern_shared::hub::{SLOTS_IN_A_WINDOW, slot_ms};

use crate::engine::bucket::{Bucket, Level};
use crate::engine::host::Host;
use crate::engine::shards::{MAX_ATTEMPTS, Record, Shards};

/// The current slot, and a whole window of those before it.
const SLOTS: usize = SLOTS_IN_A_WINDOW as usize + 1;

/// A record has the slots' counts, oldest first. It expires when the last of them stops counting.
pub(super) struct SlidingCounters(Shards<SLOTS>);

pub(super) struct Slots {
    counts: [u64; SLOTS],
    /// When the last of them ends.
    end_ms: u64,
    length_ms: u64,
}

impl Slots {
    fn at(now_ms: u64, bucket: &Bucket, record: Option<Record<SLOTS>>) -> Self {
        let length_ms = slot_ms(bucket.rate.window_ms);
        let mut slots = Self { counts: [0; SLOTS], end_ms: (now_ms / length_ms + 1) * length_ms, length_ms };
        if let Some(Record { expires_ms, words, .. }) = record {
            let stored_end_ms = expires_ms.saturating_sub(SLOTS_IN_A_WINDOW * length_ms);
            // Another worker's clock reading may be a little later. One that is much later has been put back since.
            if stored_end_ms <= slots.end_ms || bucket.is_open(stored_end_ms, now_ms) {
                slots.end_ms = slots.end_ms.max(stored_end_ms);
                let passed = usize::try_from((slots.end_ms - stored_end_ms) / length_ms).unwrap_or(SLOTS);
                for (count, stored) in slots.counts.iter_mut().zip(words.into_iter().skip(passed)) {
                    *count = stored;
                }
            }
        }
        slots
    }

    fn used(&self) -> u64 {
        self.counts.iter().fold(0, |sum, count| sum.saturating_add(*count))
    }

    /// The count of the slot that ends then.
    pub(super) fn count_mut(&mut self, end_ms: u64) -> Option<&mut u64> {
        let age = usize::try_from(self.end_ms.checked_sub(end_ms)? / self.length_ms).ok()?;
        self.counts.iter_mut().rev().nth(age)
    }

    /// Charges the current slot, and returns the level after that.
    pub(super) fn add(&mut self, amount: u64) -> Level {
        let [.., current] = &mut self.counts;
        *current = current.saturating_add(amount);
        Level { used: self.used(), ends_ms: self.end_ms }
    }

    pub(super) fn level(&self, bucket: &Bucket) -> Level {
        let (used, mut ends_ms) = (self.used(), self.end_ms);
        let mut left = used;
        for count in self.counts.iter().take(SLOTS - 1) {
            left = left.saturating_sub(*count);
            if bucket.has_room(&Level { used: left, ends_ms }) {
                break;
            }
            ends_ms += self.length_ms;
        }
        Level { used, ends_ms }
    }
}

impl SlidingCounters {
    pub(super) fn new() -> Self {
        Self(Shards::new(b"postern/1/w", 16))
    }

    pub(super) fn level(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> Level {
        Slots::at(now_ms, bucket, self.0.read(host, &bucket.id, bucket.owner, now_ms).record).level(bucket)
    }

    /// Applies `change` as one step among the workers, unless it returns nothing. Also says whether a live counter was
    /// forgotten to make room.
    pub(super) fn update(
        &self,
        host: &dyn Host,
        bucket: &Bucket,
        now_ms: u64,
        change: &dyn Fn(&mut Slots) -> Option<Level>,
    ) -> Option<(Level, bool)> {
        for _ in 0..MAX_ATTEMPTS {
            let place = self.0.read(host, &bucket.id, bucket.owner, now_ms);
            let mut slots = Slots::at(now_ms, bucket, place.record);
            let level = change(&mut slots)?;
            let record = Record {
                expires_ms: slots.end_ms + SLOTS_IN_A_WINDOW * slots.length_ms,
                eviction_priority: bucket.utilization(&level),
                words: slots.counts,
            };
            if let Some(evicted) = place.write(host, Some(record), now_ms) {
                return Some((level, evicted));
            }
        }
        None
    }
}
