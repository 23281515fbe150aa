//! The hub's book of a bucket that counts requests in flight.
//!
//! Each ask replaces what its replica holds. What is not asked for again in time is freed, as when a replica dies.

use super::bucket::{Holder, QuotaBucket};
use super::{Grant, LeaseRequest};

impl QuotaBucket {
    pub(super) fn settle_in_flight(
        &mut self,
        replica: &str,
        sequence: u64,
        ask: &LeaseRequest,
        now_ms: u64,
    ) -> Grant {
        self.holders.retain(|_, holder| now_ms < holder.until_ms);
        let total: u64 = self.holders.values().map(|holder| holder.leased).sum();
        let holder = self.holders.entry(replica.into()).or_default();
        let others = total - holder.leased;
        if sequence > holder.sequence {
            let needed = ask.need.min(ask.limit.saturating_sub(others).max(holder.leased)).max(ask.spent);
            // Spare slots are given only while no other replica is likely to miss them.
            let leased = if others + ask.want <= ask.limit / 2 { ask.want } else { needed };
            *holder = Holder { sequence, leased, until_ms: now_ms + ask.window_ms, ..*holder };
            self.ends_ms = holder.until_ms;
        }
        self.leased = others + holder.leased;
        Grant {
            granted: if sequence == holder.sequence { holder.leased.min(ask.limit) } else { 0 },
            remaining: ask.limit.saturating_sub(self.leased),
            window: holder.until_ms,
            ttl_ms: holder.until_ms.saturating_sub(now_ms),
            ..Grant::default()
        }
    }
}
