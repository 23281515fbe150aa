//! One replica's lease on a part of a bucket's quota, which all its workers spend.

use postern_shared::hub::seats::standing_share;
use postern_shared::hub::{Grant, LeaseRequest};

use crate::engine::bucket::{Bucket, Credit, Level};
use crate::engine::shards::{PINNED, Record};

pub(super) const WORDS: usize = 13;

/// A lease is meant to last this long at the rate that the last one was spent at, but to be at most
/// `GROWTH` times what was spent, so that two requests close together do not take half the bucket.
const HORIZON_MS: u64 = 4_000;
const GROWTH: u64 = 16;
/// A bucket that is used less than this in a horizon gets no spare, which would cost a call to hand back.
const WORTH_A_SPARE: u64 = 4;

pub(super) const IDLE_MS: u64 = 1_000;
const LONGEST_HOLD_MS: u64 = 3 * HORIZON_MS;

/// How long a refusal is remembered: briefly at first, while others may still hand quota back.
const FIRST_BACKOFF_MS: u64 = 1_000;
const LONGEST_BACKOFF_MS: u64 = 8_000;

/// How long a bucket's shard of the store is taken to be down. No backoff after a refusal has this length.
const UNAVAILABLE_MS: u64 = 500;

/// How soon the hub is asked again while others may hand quota back. No other backoff has this length either.
const PENDING_MS: u64 = 50;

/// Longer than any call, so that only a worker that has died loses its turn to ask.
const TURN_MS: u64 = 2_000;
/// The record outlasts its window by this much, so that the next window starts with a lease that fits.
const MEMORY_MS: u64 = 5_000;

/// Declares the fields once, for the struct and for its words in shared memory.
macro_rules! lease {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// Times are by the replica's clock, except `window`.
        #[derive(Clone, Copy, Default)]
        pub(super) struct Lease {
            $($(#[$doc])* $field: u64,)*
        }

        impl Lease {
            pub(super) fn read(record: Option<Record<WORDS>>) -> Self {
                record.map_or_else(Self::default, |Record { words: [$($field),*], .. }| Self { $($field),* })
            }

            fn words(self) -> [u64; WORDS] {
                [$(self.$field),*]
            }
        }
    };
}

lease! {
    left,
    /// Counted from when the ask was sent, so it is never later than the store's.
    ends_ms,
    window,
    limit,
    at_hub,
    /// Since `granted_ms`.
    spent,
    granted_ms,
    used_ms,
    backoff_until_ms,
    /// If the window slides, this is instead how long after `granted_ms` the hub expects to have room again.
    backoff_ms,
    /// One worker at a time asks about a bucket.
    asking_until_ms,
    /// What has been used beyond the lease. It is forgiven when its window ends.
    owed,
    owed_until_ms,
}

impl Lease {
    /// Forgetting a lease strands its quota, and adds none unless it has a debt.
    pub(super) fn record(self, bucket: &Bucket, now_ms: u64) -> Record<WORDS> {
        // One that was granted a moment ago has requests waiting to spend it.
        let is_needed = self.left > 0 || self.asking_until_ms > now_ms || self.debt(now_ms) > 0;
        Record {
            expires_ms: self.ends_ms.max(self.owed_until_ms).max(now_ms).saturating_add(MEMORY_MS),
            eviction_priority: match bucket.credit {
                // Forgetting it would renew the standing share.
                Credit::Standing if self.debt(now_ms) > 0 => PINNED,
                _ if is_needed => PINNED - 1,
                _ => bucket.utilization(&self.level(bucket, now_ms)).min(PINNED - 1),
            },
            words: self.words(),
        }
    }

    pub(super) fn unspent(&self) -> u64 {
        self.left
    }

    pub(super) fn debt(&self, now_ms: u64) -> u64 {
        if now_ms < self.owed_until_ms { self.owed } else { 0 }
    }

    pub(super) fn owing(self, bucket: &Bucket, amount: u64, now_ms: u64) -> Self {
        let owed = self.debt(now_ms).saturating_add(amount);
        let paid = if self.is_valid(bucket, now_ms) { owed.min(self.left) } else { 0 };
        // The hub relies on hearing of a standing share, even if its window has ended by this replica's clock.
        let lasts_a_window = bucket.slides || bucket.credit == Credit::Standing;
        let level = if lasts_a_window { bucket.fresh_level(now_ms) } else { self.level(bucket, now_ms) };
        Self {
            owed: owed - paid,
            owed_until_ms: level.ends_ms,
            left: self.left - paid,
            spent: self.spent.saturating_add(amount),
            used_ms: now_ms,
            ..self
        }
    }

    /// Whether a request can pass with no lease, if the replica may owe `most_debt` in all.
    pub(super) fn has_credit(&self, bucket: &Bucket, most_debt: u64, now_ms: u64) -> bool {
        // A sliding window that was full is likely to be so in its next slot too.
        let was_full = bucket.slides && self.at_hub == 0 && self.limit > 0;
        let has_another_maximum = self.limit != bucket.rate.limit && bucket.is_open(self.ends_ms, now_ms);
        self.debt(now_ms).saturating_add(bucket.cost) <= most_debt
            && !was_full
            && !has_another_maximum
            && bucket.has_room(&self.level(bucket, now_ms))
    }

    /// A lease that was granted under another maximum is not spent, but handed back with the next ask.
    fn is_valid(&self, bucket: &Bucket, now_ms: u64) -> bool {
        self.limit == bucket.rate.limit && bucket.is_open(self.ends_ms, now_ms)
    }

    /// As far as this replica knows: what others hold counts as used.
    pub(super) fn level(&self, bucket: &Bucket, now_ms: u64) -> Level {
        let (used, debt) =
            (self.limit.saturating_sub(self.left.saturating_add(self.at_hub)), self.debt(now_ms));
        if self.is_valid(bucket, now_ms) {
            Level { used: used.saturating_add(debt).min(self.limit), ends_ms: self.ends_ms }
        } else if debt > 0 {
            Level { used: debt.min(bucket.rate.limit), ends_ms: self.owed_until_ms }
        } else {
            bucket.fresh_level(now_ms)
        }
    }

    pub(super) fn level_when_full(&self, bucket: &Bucket, now_ms: u64) -> Level {
        let level = self.level(bucket, now_ms);
        let is_known = bucket.slides && self.was_drained(bucket, now_ms);
        if is_known {
            Level { ends_ms: self.granted_ms.saturating_add(self.backoff_ms), ..level }
        } else {
            level
        }
    }

    pub(super) fn covers(&self, bucket: &Bucket, now_ms: u64) -> bool {
        bucket.cost == 0 || (self.is_valid(bucket, now_ms) && self.left >= bucket.cost)
    }

    /// Whether the hub had nothing left when it was last asked, in this window.
    pub(super) fn was_drained(&self, bucket: &Bucket, now_ms: u64) -> bool {
        self.is_valid(bucket, now_ms) && self.at_hub == 0
    }

    pub(super) fn is_backing_off(&self, now_ms: u64) -> bool {
        is_soon(self.backoff_until_ms, now_ms, LONGEST_BACKOFF_MS)
    }

    /// Whether the hub had too little when it was last asked, but expected some back.
    pub(super) fn is_pending(&self, bucket: &Bucket, now_ms: u64) -> bool {
        self.backoff_ms == PENDING_MS && self.is_valid(bucket, now_ms)
    }

    pub(super) fn is_unavailable(&self, now_ms: u64) -> bool {
        self.backoff_ms == UNAVAILABLE_MS && self.is_backing_off(now_ms)
    }

    /// Ends an ask that the bucket's shard of the store has not answered.
    pub(super) fn unavailable(self, now_ms: u64) -> Self {
        Self {
            backoff_until_ms: now_ms + UNAVAILABLE_MS,
            backoff_ms: UNAVAILABLE_MS,
            asking_until_ms: 0,
            ..self
        }
    }

    pub(super) fn is_being_asked_about(&self, now_ms: u64) -> bool {
        is_soon(self.asking_until_ms, now_ms, TURN_MS)
    }

    pub(super) fn spend(self, cost: u64, now_ms: u64) -> Self {
        Self {
            left: self.left.saturating_sub(cost),
            spent: self.spent.saturating_add(cost),
            used_ms: now_ms,
            ..self
        }
    }

    /// `None` if the window that the charge was made in has been replaced.
    pub(super) fn refunded(self, cost: u64, ends_ms: u64, now_ms: u64) -> Option<Self> {
        if let Some(owed) = self.debt(now_ms).checked_sub(cost) {
            return Some(Self { owed, ..self });
        }
        (self.ends_ms == ends_ms).then(|| Self {
            left: self.left.saturating_add(cost),
            spent: self.spent.saturating_sub(cost),
            ..self
        })
    }

    /// Half of a lease in steady use has gone.
    pub(super) fn wants_renewal(&self, now_ms: u64) -> bool {
        self.spent >= WORTH_A_SPARE
            && self.left < self.spent
            && self.at_hub > 0
            && self.backoff_ms != PENDING_MS
            && !self.is_being_asked_about(now_ms)
    }

    /// Whether it has quota that another replica could still use.
    pub(super) fn has_spare(&self, bucket: &Bucket, now_ms: u64) -> bool {
        self.left > 0 && bucket.still_counts(self.ends_ms.saturating_sub(IDLE_MS), now_ms)
    }

    /// Whether to hand it back. If the bucket `is_hot`, others may be waiting for it.
    pub(super) fn is_idle(&self, is_hot: bool, now_ms: u64) -> bool {
        now_ms.abs_diff(self.used_ms.max(self.granted_ms)) >= IDLE_MS
            || now_ms.abs_diff(self.granted_ms) >= if is_hot { IDLE_MS } else { LONGEST_HOLD_MS }
    }

    /// Takes the turn to ask. What is handed back leaves the lease first, so it cannot be spent as well.
    /// `None` if it is another worker's turn, or there is nothing to say.
    pub(super) fn begin_ask(
        self,
        bucket: &Bucket,
        waiting_cost: u64,
        closed_for_ms: u64,
        now_ms: u64,
    ) -> Option<(Self, LeaseRequest)> {
        let is_valid = self.is_valid(bucket, now_ms);
        let is_unwanted = bucket.hands_refunds_back() || self.is_idle(closed_for_ms > 0, now_ms);
        let keeps = is_valid && (waiting_cost > 0 || !is_unwanted);
        let left = if keeps { self.left } else { 0 };
        let need = waiting_cost.saturating_add(self.debt(now_ms)).saturating_sub(left).min(bucket.rate.limit);
        let expected_in = |horizon_ms: u64| {
            (self.spent.saturating_mul(horizon_ms) / now_ms.abs_diff(self.granted_ms).max(1))
                .min(self.spent.saturating_mul(GROWTH))
        };
        // A bucket that gets by on credit needs no lease.
        let is_needed =
            need > 0 && (waiting_cost > 0 || !matches!(bucket.credit, Credit::Standing | Credit::Share));
        let is_in_demand = !bucket.hands_refunds_back()
            && expected_in(HORIZON_MS) >= WORTH_A_SPARE
            && (is_needed || (keeps && self.wants_renewal(now_ms)));
        // What is not spent when the window ends is lost to the other replicas, so leases shrink towards that end.
        let window_left_ms = self.level(bucket, now_ms).ends_ms.saturating_sub(now_ms);
        let expected = expected_in(HORIZON_MS.min(window_left_ms.min(bucket.lease_ms()) / 2));
        let ask = LeaseRequest {
            limit: bucket.rate.limit,
            window_ms: bucket.rate.window_ms,
            ends_in_ms: bucket.period_left_ms(now_ms),
            sliding: bucket.slides,
            exempt: bucket.credit != Credit::Standing
                && standing_share(bucket.rate.limit, bucket.rate.window_ms) > 0,
            spent: if bucket.credit == Credit::Standing { self.debt(now_ms).min(need) } else { 0 },
            closed_for_ms,
            refundable: bucket.is_refundable,
            need,
            want: need
                .saturating_add(if is_in_demand { expected.saturating_sub(left) } else { 0 })
                .min(bucket.rate.limit),
            give_back: (self.left > left && bucket.still_counts(self.ends_ms, now_ms))
                .then_some((self.left, self.window)),
            ..LeaseRequest::default()
        };
        let must_pause = waiting_cost > 0 && self.is_pending(bucket, now_ms) && self.is_backing_off(now_ms);
        let is_held_up = must_pause || self.is_being_asked_about(now_ms) || self.is_unavailable(now_ms);
        let has_turn = !is_held_up && (ask.want > 0 || ask.give_back.is_some() || closed_for_ms > 0);
        has_turn.then_some((Self { left, asking_until_ms: now_ms + TURN_MS, ..self }, ask))
    }

    /// `grant` is absent if the call failed.
    pub(super) fn end_ask(self, bucket: &Bucket, grant: Option<&Grant>, sent_ms: u64, now_ms: u64) -> Self {
        let Some(grant) = grant else { return Self { asking_until_ms: 0, ..self } };
        let is_same_window = grant.window == self.window && bucket.is_open(self.ends_ms, now_ms);
        let backoff_ms = match (grant.remaining, is_same_window) {
            _ if grant.pending => PENDING_MS,
            (0, _) if let Some(frees_in_ms) = grant.frees_in_ms => frees_in_ms.max(UNAVAILABLE_MS + 1),
            // Others may be waiting for what is left here, so the hub is asked once more when that is spent.
            (0, true) if self.left >= bucket.cost.max(1) => 0,
            (0, true) => self.backoff_ms.saturating_mul(2).clamp(FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS),
            (0, false) => FIRST_BACKOFF_MS,
            _ => 0,
        };
        let granted = Self {
            left: grant.granted.saturating_add(if is_same_window { self.left } else { 0 }),
            ends_ms: if is_same_window { self.ends_ms } else { sent_ms.saturating_add(grant.ttl_ms) },
            window: grant.window,
            limit: bucket.rate.limit,
            at_hub: grant.remaining,
            spent: 0,
            granted_ms: now_ms,
            backoff_until_ms: now_ms
                + grant.frees_in_ms.map_or(backoff_ms, |time| time.min(backoff_ms).min(FIRST_BACKOFF_MS)),
            backoff_ms,
            asking_until_ms: 0,
            ..self
        };
        if granted.debt(now_ms) > 0 { granted.owing(bucket, 0, now_ms) } else { granted }
    }
}

/// A time further off than `longest_ms` was set before the clock stepped back. Workers' clocks differ a little.
pub(super) fn is_soon(time_ms: u64, now_ms: u64, longest_ms: u64) -> bool {
    now_ms < time_ms && time_ms - now_ms <= 2 * longest_ms
}
