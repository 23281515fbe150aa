//! The hub's book of a bucket whose window slides.
//!
//! A lease can be spent until its slot ends, and counts for one whole window after that. So no span of the window's
//! length admits more than the limit, and a charge is held for at most one slot too long.

use super::bucket::{Holder, QuotaBucket, lease_size};
use super::{Grant, LeaseRequest};

pub const SLOTS_IN_A_WINDOW: u64 = 16;

pub fn slot_ms(window_ms: u64) -> u64 {
    window_ms.div_ceil(SLOTS_IN_A_WINDOW).max(1)
}

impl QuotaBucket {
    pub(super) fn settle_sliding(
        &mut self,
        replica: &str,
        sequence: u64,
        ask: &LeaseRequest,
        now_ms: u64,
    ) -> Grant {
        let still_counts = |slot: u64| now_ms < slot + ask.window_ms;
        self.slots.retain(|(slot, _)| still_counts(*slot));
        let current = match self.slots.back() {
            Some((slot, _)) if now_ms < *slot => *slot,
            _ => {
                self.holders.retain(|_, holder| still_counts(holder.until_ms));
                self.slots.push_back((now_ms + slot_ms(ask.window_ms), 0));
                now_ms + slot_ms(ask.window_ms)
            }
        };
        self.ends_ms = current + ask.window_ms;
        self.leased = self.slots.iter().map(|(_, leased)| leased).sum();

        let shares = self.holders.len() as u64 + 1 + u64::from(!self.holders.contains_key(replica));
        let holder = self.holders.entry(replica.into()).or_default();
        if sequence > holder.sequence {
            if let Some((amount, slot)) = ask.give_back.filter(|(_, slot)| *slot == holder.until_ms)
                && let Some((_, leased)) = self.slots.iter_mut().find(|(end, _)| *end == slot)
            {
                let returned = amount.min(holder.leased);
                (*leased, holder.leased, self.leased) =
                    (*leased - returned, holder.leased - returned, self.leased - returned);
            }
            let granted = lease_size(ask, self.leased, shares);
            let kept = if holder.until_ms == current { holder.leased } else { 0 };
            *holder = Holder {
                sequence,
                last_granted: granted,
                leased: kept + granted,
                until_ms: current,
                ..*holder
            };
            self.leased += granted;
            if let Some((_, leased)) = self.slots.back_mut() {
                *leased += granted;
            }
        }
        let oldest = self.slots.iter().find(|(_, leased)| *leased > 0).map_or(current, |(slot, _)| *slot);
        Grant {
            // A retry gets its grant again, unless that grant's slot has ended.
            granted: if (sequence, current) == (holder.sequence, holder.until_ms) {
                holder.last_granted
            } else {
                0
            },
            remaining: ask.limit.saturating_sub(self.leased),
            window: current,
            ttl_ms: current - now_ms,
            frees_in_ms: Some(oldest + ask.window_ms - now_ms),
            ..Grant::default()
        }
    }
}
