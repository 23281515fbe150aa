//! A bucket, and how full it is.

use postern_shared::config::{Period, Rate, Window};
use postern_shared::hub::slot_ms;

use super::shards::Id;
use super::verdict::Quota;

/// A window that ends this much later than any could was opened before the clock stepped back.
const CLOCK_STEP_MS: u64 = 60_000;

const SMALL_LIMIT: u64 = 100;

pub(super) const NO_PERIOD: u64 = u64::MAX;

/// A bucket, and what one request takes from it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bucket {
    pub(super) id: Id,
    /// The tag of its tenant.
    pub(super) owner: u64,
    pub(super) rate: Rate,
    pub(super) cost: u64,
    /// The end of its day, week, month or year. It is [`NO_PERIOD`] unless the window follows the calendar.
    pub(super) period_end_ms: u64,
    /// Its window slides. A level then ends with the current slot, or if it has no room, when it next has some.
    pub(super) slides: bool,
    /// It counts requests in flight, and its window is how long the hub holds their slots.
    pub(super) in_flight: bool,
    /// A request is charged when it passes, and its response may undo that.
    pub(super) is_refundable: bool,
    pub(super) credit: Credit,
}

/// How much a replica may admit with no lease, and report to the hub afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Credit {
    None,
    /// The small share that the hub keeps back for a replica with a seat.
    Standing,
    /// Its share of the limit, which nobody keeps back.
    Share,
    /// All that is left, as far as it knows.
    Remaining,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    pub(super) used: u64,
    pub(super) ends_ms: u64,
}

/// What one bucket was charged.
#[derive(Clone, Copy, Debug)]
pub(super) struct Payment {
    pub(super) bucket: Bucket,
    pub(super) level: Level,
    pub(super) is_leased: bool,
}

impl Bucket {
    pub(super) fn has_room(&self, level: &Level) -> bool {
        level.used.saturating_add(self.cost) <= self.rate.limit
    }

    /// The window that a request would open now.
    pub(super) fn fresh_level(&self, now_ms: u64) -> Level {
        Level { used: 0, ends_ms: now_ms.saturating_add(self.rate.window_ms).min(self.period_end_ms) }
    }

    pub(super) fn is_open(&self, ends_ms: u64, now_ms: u64) -> bool {
        now_ms < ends_ms && ends_ms - now_ms < self.rate.window_ms.saturating_add(CLOCK_STEP_MS)
    }

    /// What is left of its day, week, month or year.
    pub(super) fn period_left_ms(&self, now_ms: u64) -> Option<u64> {
        (self.period_end_ms != NO_PERIOD).then(|| self.period_end_ms.saturating_sub(now_ms))
    }

    pub(super) fn window(&self) -> Window {
        let is_own =
            |period: &Period| self.period_end_ms != NO_PERIOD && period.longest_ms() == self.rate.window_ms;
        Period::ALL.into_iter().find(is_own).map_or(Window::Ms(self.rate.window_ms), Window::Calendar)
    }

    /// Such as `10 per 1m`.
    pub(super) fn describe_rate(&self) -> String {
        if self.in_flight {
            format!("{} in flight", self.rate.limit)
        } else {
            format!("{} per {}", self.rate.limit, self.window())
        }
    }

    /// Rounded down, so only an exhausted bucket has the most, and is forgotten last.
    pub(super) fn utilization(&self, level: &Level) -> u8 {
        u8::try_from(level.used.saturating_mul(u8::MAX.into()) / self.rate.limit.max(1)).unwrap_or(u8::MAX)
    }

    #[inline(always)]
    pub(super) fn quota(&self, level: &Level, now_ms: u64) -> Quota {
        // Another worker may have opened the window by a slightly later clock reading.
        let left_ms = level.ends_ms.min(self.period_end_ms).saturating_sub(now_ms).min(self.rate.window_ms);
        let reset_ms = if self.slides { self.rate.window_ms } else { left_ms };
        Quota {
            limit: self.rate.limit,
            remaining: self.rate.limit.saturating_sub(level.used),
            reset_seconds: reset_ms.div_ceil(1000).max(1),
        }
    }

    /// For a level that has no room. The reset is then when to try again.
    pub(super) fn quota_when_full(&self, level: &Level, now_ms: u64) -> Quota {
        let quota = self.quota(level, now_ms);
        let reset_seconds = level.ends_ms.saturating_sub(now_ms).div_ceil(1000).max(1);
        if self.slides { Quota { reset_seconds, ..quota } } else { quota }
    }

    /// Whether a refund must go back to the hub at once, because other replicas would miss it.
    pub(super) fn hands_refunds_back(&self) -> bool {
        self.is_refundable && self.rate.limit < SMALL_LIMIT
    }

    /// How long a new lease would last.
    pub(super) fn lease_ms(&self) -> u64 {
        if self.slides { slot_ms(self.rate.window_ms) } else { self.rate.window_ms }
    }

    /// Whether handing back a lease that ends then is of any use to others.
    pub(super) fn still_counts(&self, lease_end_ms: u64, now_ms: u64) -> bool {
        self.is_open(lease_end_ms.saturating_add(if self.slides { self.rate.window_ms } else { 0 }), now_ms)
            || self.is_open(lease_end_ms, now_ms)
    }

    /// The bucket of one replica's share, for when the hub cannot be asked.
    pub(super) fn shared_among(&self, replicas: u64) -> Self {
        let limit = (self.rate.limit / replicas.max(1)).max(1).min(self.rate.limit);
        Self { rate: Rate { limit, ..self.rate }, ..*self }
    }
}
