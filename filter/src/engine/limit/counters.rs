//! The windows that one replica counts by itself.

use super::sliding::{SlidingCounters, Slots};
use crate::engine::bucket::{Bucket, Level};
use crate::engine::host::Host;
use crate::engine::shards::{MAX_ATTEMPTS, Record, Shards, Slot};

pub(in crate::engine) struct Counters {
    fixed: Shards<1>,
    sliding: SlidingCounters,
}

/// A counter as it was read.
pub(super) struct Reading {
    /// It is absent if the window slides.
    slot: Option<Slot<1>>,
    pub(super) level: Level,
}

pub(super) enum TakeError {
    Full(Level),
    Contended,
}

impl Counters {
    pub(in crate::engine) fn new() -> Self {
        Self { fixed: Shards::new(b"postern/1/c", 32), sliding: SlidingCounters::new() }
    }

    pub(super) fn read(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> Reading {
        if bucket.slides {
            return Reading { slot: None, level: self.sliding.level(host, bucket, now_ms) };
        }
        let slot = self.fixed.read(host, &bucket.id, bucket.owner, now_ms);
        let stored =
            slot.record.map(|Record { expires_ms, words: [used], .. }| Level { used, ends_ms: expires_ms });
        let level = stored
            .filter(|level| bucket.is_open(level.ends_ms, now_ms))
            .unwrap_or_else(|| bucket.fresh_level(now_ms));
        Reading { slot: Some(slot), level }
    }

    /// The level after the charge, and whether a live counter was forgotten to make room.
    pub(super) fn take(
        &self,
        host: &dyn Host,
        bucket: &Bucket,
        now_ms: u64,
        mut reading: Reading,
    ) -> Result<(Level, bool), TakeError> {
        for _ in 0..MAX_ATTEMPTS {
            if !bucket.has_room(&reading.level) {
                return Err(TakeError::Full(reading.level));
            }
            let level = Level { used: reading.level.used + bucket.cost, ..reading.level };
            let take =
                |slots: &mut Slots| bucket.has_room(&slots.level(bucket)).then(|| slots.add(bucket.cost));
            let taken = match reading.slot {
                Some(slot) => slot.write(host, record(bucket, level), now_ms).map(|evicted| (level, evicted)),
                None => self.sliding.update(host, bucket, now_ms, &take),
            };
            if let Some(taken) = taken {
                return Ok(taken);
            }
            reading = self.read(host, bucket, now_ms);
        }
        Err(TakeError::Contended)
    }

    /// Charges what has been used already, even past the limit.
    pub(super) fn add(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64, amount: u64) {
        for _ in 0..MAX_ATTEMPTS {
            let Reading { slot: Some(slot), level } = self.read(host, bucket, now_ms) else {
                self.sliding.update(host, bucket, now_ms, &|slots| Some(slots.add(amount)));
                return;
            };
            if slot
                .write(
                    host,
                    record(bucket, Level { used: level.used.saturating_add(amount), ..level }),
                    now_ms,
                )
                .is_some()
            {
                return;
            }
        }
    }

    /// Undoes a charge, unless the window that it was made in has been replaced.
    pub(super) fn give_back(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64, ends_ms: u64) {
        for _ in 0..MAX_ATTEMPTS {
            let Reading { slot: Some(slot), level } = self.read(host, bucket, now_ms) else {
                self.sliding.update(host, bucket, now_ms, &|slots| {
                    let count = slots.count_mut(ends_ms)?;
                    *count = count.saturating_sub(bucket.cost);
                    Some(slots.level(bucket))
                });
                return;
            };
            let undone = Level { used: level.used.saturating_sub(bucket.cost), ends_ms };
            if level.ends_ms != ends_ms || slot.write(host, record(bucket, undone), now_ms).is_some() {
                return;
            }
        }
    }
}

fn record(bucket: &Bucket, level: Level) -> Option<Record<1>> {
    (level.used > 0).then(|| Record {
        expires_ms: level.ends_ms,
        eviction_priority: bucket.utilization(&level),
        words: [level.used],
    })
}
