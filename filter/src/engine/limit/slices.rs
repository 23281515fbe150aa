//! Quota that one worker has paid for in advance, so that the requests of a busy bucket touch no shared data.
//!
//! A slice is charged to its counter or its lease when it is taken, so no limit is ever exceeded. What is left of it
//! goes back within two ticks. A request that finds its bucket empty while slices are out waits for them, so none is
//! refused while quota is left.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use super::stores::Stores;
use crate::engine::bucket::{Bucket, Level, Payment};
use crate::engine::host::Host;
use crate::engine::shards::{MAX_ATTEMPTS, Record, Shards};

/// A slice goes back on the first tick at which it is this old.
const PERIOD_MS: u64 = 100;
/// Taking a slice and handing it back cost as much as four requests do, so a bucket must be used this often in a period.
const BUSY_USES: u32 = 8;
const USE_COUNTERS: usize = 4096;
/// A slice is at most this fraction of what is left, which bounds the error in other workers' quota headers.
const FRACTION: u64 = 256;
const SIZES: std::ops::RangeInclusive<u64> = 4..=256;
/// Nobody waits any longer for a worker that has trapped or stalled.
const HOLD_MS: u64 = 1_000;

pub(in crate::engine) struct Slices {
    /// They are sorted by their buckets' ids.
    held: RefCell<Vec<Rc<Slice>>>,
    uses: OnceCell<RefCell<Vec<Uses>>>,
    /// For each bucket, how many of the replica's workers have a slice.
    holders: Shards<1>,
}

/// A saved hit keeps the slice that it last paid from, so one that is no longer held must have nothing left.
pub(super) struct Slice {
    /// The level is that of the store, which counts all of the slice as used.
    payment: Payment,
    left: Cell<u64>,
    /// With what it has been topped up by.
    taken: u64,
    since_ms: u64,
}

/// How often one bucket has been used lately. Buckets that land on the same counter reset it.
#[derive(Clone, Copy, Default)]
struct Uses {
    tag: u32,
    count: u32,
    until_ms: u64,
}

fn key(bucket: &Bucket) -> u128 {
    u128::from_le_bytes(bucket.id)
}

/// Where the bucket's slice is, or else where it would go.
#[inline(never)]
fn search(held: &[Rc<Slice>], bucket: &Bucket) -> Result<usize, usize> {
    held.binary_search_by_key(&key(bucket), |slice| key(&slice.payment.bucket))
}

impl Slice {
    /// Callers that share a bucket can have different maximums.
    #[inline(always)]
    fn covers_a_request(&self, bucket: &Bucket, now_ms: u64) -> bool {
        self.left.get() > 0
            && self.payment.bucket.rate.limit == bucket.rate.limit
            && self.payment.bucket.is_open(self.payment.level.ends_ms, now_ms)
    }

    /// Pays for one request, if it can.
    #[inline(always)]
    pub(super) fn spend(&self, bucket: &Bucket, now_ms: u64) -> Option<Payment> {
        if !self.covers_a_request(bucket, now_ms) {
            return None;
        }
        self.left.update(|left| left - 1);
        let used = self.payment.level.used.saturating_sub(self.left.get());
        Some(Payment { level: Level { used, ..self.payment.level }, ..self.payment })
    }
}

impl Slices {
    pub(in crate::engine) fn new() -> Self {
        Self { held: RefCell::default(), uses: OnceCell::new(), holders: Shards::new(b"postern/1/s", 16) }
    }

    pub(super) fn find(&self, bucket: &Bucket) -> Option<Rc<Slice>> {
        let held = self.held.borrow();
        held.get(search(&held, bucket).ok()?).cloned()
    }

    pub(super) fn cover(&self, bucket: &Bucket, now_ms: u64) -> bool {
        self.find(bucket).is_some_and(|slice| slice.covers_a_request(bucket, now_ms))
    }

    fn remove(&self, bucket: &Bucket) -> Option<Rc<Slice>> {
        let mut held = self.held.borrow_mut();
        search(&held, bucket).ok().map(|position| held.remove(position))
    }

    /// Call this after a request has paid in a shared store. It takes a slice for the next ones, if that is worth it.
    pub(super) fn refill(&self, stores: Stores<'_>, host: &dyn Host, payment: &Payment, now_ms: u64) {
        let bucket = &payment.bucket;
        let earlier = self.remove(bucket);
        if let Some(unspent) = earlier.as_ref().filter(|earlier| earlier.left.get() > 0) {
            // It is of another maximum, or of a window that has ended.
            return self.hand_back(stores, host, unspent, now_ms);
        }
        let mut size = (bucket.rate.limit.saturating_sub(payment.level.used) / FRACTION).min(*SIZES.end());
        // The table of uses is seldom in the processor's cache, so it is not read for a bucket that is nearly unused.
        let is_busy = || payment.level.used >= BUSY_USES.into() && self.is_busy(bucket, now_ms);
        let is_wanted = SIZES.contains(&size) && (earlier.is_some() || is_busy());
        if is_wanted && payment.is_leased {
            // The other workers need some of the lease too.
            size = size.min(stores.leased(host, bucket, now_ms) / 4);
        }
        let is_wanted = is_wanted && SIZES.contains(&size);
        // The holder is counted first, so that nobody finds the quota gone and no holder to wait for.
        if earlier.is_none() && !(is_wanted && self.count_holder(host, bucket, now_ms, 1)) {
            return;
        }
        match is_wanted.then(|| stores.prepay(host, payment, size, now_ms)).flatten() {
            Some(level) => {
                let (taken, since_ms) =
                    earlier.map_or((0, now_ms), |earlier| (earlier.taken, earlier.since_ms));
                let slice = Slice {
                    payment: Payment { level, ..*payment },
                    left: Cell::new(size),
                    taken: taken + size,
                    since_ms,
                };
                let mut held = self.held.borrow_mut();
                let (Ok(position) | Err(position)) = search(&held, bucket);
                held.insert(position, Rc::new(slice));
            }
            None => drop(self.count_holder(host, bucket, now_ms, -1)),
        }
    }

    /// Call this when the bucket is empty. It says whether another worker may yet give some quota back.
    pub(super) fn are_out(&self, stores: Stores<'_>, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> bool {
        if let Some(slice) = self.remove(bucket) {
            self.hand_back(stores, host, &slice, now_ms);
        }
        self.has_holders(host, bucket, now_ms)
    }

    pub(in crate::engine) fn has_holders(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> bool {
        holder_count(self.holders.read(host, &bucket.id, bucket.owner, now_ms).record, now_ms) > 0
    }

    pub(in crate::engine) fn hand_back_old(&self, stores: Stores<'_>, host: &dyn Host, now_ms: u64) {
        self.held.borrow_mut().retain(|slice| {
            let is_old = now_ms.abs_diff(slice.since_ms) >= PERIOD_MS;
            if is_old {
                let spent = slice.taken - slice.left.get();
                self.hand_back(stores, host, slice, now_ms);
                if spent >= BUSY_USES.into() {
                    // The bucket is busy still, so its next request takes another slice.
                    self.update_uses(&slice.payment.bucket, |_| (BUSY_USES - 1, now_ms + HOLD_MS));
                }
            }
            !is_old
        });
    }

    pub(in crate::engine) fn hand_back_all(&self, stores: Stores<'_>, host: &dyn Host) {
        for slice in &self.held.take() {
            self.hand_back(stores, host, slice, host.now_ms());
        }
    }

    fn hand_back(&self, stores: Stores<'_>, host: &dyn Host, slice: &Slice, now_ms: u64) {
        let bucket = Bucket { cost: slice.left.take(), ..slice.payment.bucket };
        if bucket.cost > 0 {
            stores.give_back(host, &Payment { bucket, ..slice.payment }, now_ms);
        }
        self.count_holder(host, &bucket, now_ms, -1);
    }

    /// Counts one use. After it has said yes, it starts again.
    fn is_busy(&self, bucket: &Bucket, now_ms: u64) -> bool {
        let count = self.update_uses(bucket, |uses| match uses.filter(|uses| now_ms < uses.until_ms) {
            Some(uses) => ((uses.count + 1) % BUSY_USES, uses.until_ms.min(now_ms + PERIOD_MS)),
            None => (1, now_ms + PERIOD_MS),
        });
        count == Some(0)
    }

    /// `change` gives the new count, which this returns, and until when that holds.
    fn update_uses(&self, bucket: &Bucket, change: impl FnOnce(Option<Uses>) -> (u32, u64)) -> Option<u32> {
        let mut counters = self.uses.get_or_init(|| vec![Uses::default(); USE_COUNTERS].into()).borrow_mut();
        let uses = counters.get_mut(key(bucket) as usize % USE_COUNTERS)?;
        let tag = (key(bucket) >> 64) as u32;
        let (count, until_ms) = change((uses.tag == tag).then_some(*uses));
        *uses = Uses { tag, count, until_ms };
        Some(count)
    }

    /// Says whether the change was written.
    fn count_holder(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64, change: i64) -> bool {
        (0..MAX_ATTEMPTS).any(|_| {
            let slot = self.holders.read(host, &bucket.id, bucket.owner, now_ms);
            let count = holder_count(slot.record, now_ms).saturating_add_signed(change);
            let record = Record { expires_ms: now_ms + HOLD_MS, eviction_priority: 0, words: [count] };
            slot.write(host, (count > 0).then_some(record), now_ms).is_some()
        })
    }
}

/// A record that lasts much longer than any should was written before the clock stepped back.
fn holder_count(record: Option<Record<1>>, now_ms: u64) -> u64 {
    record
        .filter(|record| record.expires_ms <= now_ms + 2 * HOLD_MS)
        .map_or(0, |Record { words: [count], .. }| count)
}
