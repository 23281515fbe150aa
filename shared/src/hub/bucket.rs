//! The hub's book of one bucket. It has no I/O; the store in Valkey does the same in a script.

use std::collections::{BTreeMap, VecDeque};

use super::{Grant, LeaseRequest};

/// One window of one bucket. The default is one that has ended.
#[derive(Clone, Debug, Default)]
pub struct QuotaBucket {
    pub ends_ms: u64,
    /// Handed out and not handed back, whether or not it has been spent.
    pub leased: u64,
    pub holders: BTreeMap<Box<str>, Holder>,
    /// If the window slides, these are the ends of its slots, oldest first, and what was leased in each.
    pub slots: VecDeque<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Holder {
    /// Of its latest call, and what that was granted, which a retry gets again.
    pub sequence: u64,
    pub last_granted: u64,
    /// It can hand back no more than this.
    pub leased: u64,
    /// If the window slides, this is the end of the slot that it has that from.
    pub slot: u64,
}

impl QuotaBucket {
    /// Takes back what a replica returns, and grants what it asks for.
    pub fn settle(&mut self, replica: &str, sequence: u64, ask: &LeaseRequest, now_ms: u64) -> Grant {
        if ask.sliding {
            return self.settle_sliding(replica, sequence, ask, now_ms);
        }
        if self.ends_ms <= now_ms {
            if ask.want == 0 {
                return Grant { remaining: ask.limit, ..Grant::default() };
            }
            *self = Self { ends_ms: now_ms.saturating_add(ask.opens_for_ms()), ..Self::default() };
        }
        let shares = self.shares_with(replica);
        let holder = self.holders.entry(replica.into()).or_default();
        if sequence > holder.sequence {
            let returned = ask
                .give_back
                .filter(|(_, window)| *window == self.ends_ms)
                .map_or(0, |(amount, _)| amount.min(holder.leased));
            let granted = lease_size(ask, self.leased - returned, shares);
            *holder = Holder {
                sequence,
                last_granted: granted,
                leased: holder.leased - returned + granted,
                slot: 0,
            };
            self.leased = self.leased - returned + granted;
        }
        Grant {
            // A call that a later one has overtaken changes nothing, and gets nothing.
            granted: if sequence == holder.sequence { holder.last_granted } else { 0 },
            remaining: ask.limit.saturating_sub(self.leased),
            window: self.ends_ms,
            ttl_ms: self.ends_ms - now_ms,
            frees_in_ms: None,
        }
    }

    /// One share is kept for a replica that has not asked yet.
    pub(super) fn shares_with(&self, replica: &str) -> u64 {
        self.holders.len() as u64 + 1 + u64::from(!self.holders.contains_key(replica))
    }
}

/// A lease is what waiting requests need, or more if the replica wants it, up to an equal share of what is left.
/// So leases shrink to nothing as the bucket empties, and little is stranded.
pub(super) fn lease_size(ask: &LeaseRequest, leased: u64, shares: u64) -> u64 {
    let available = ask.limit.saturating_sub(leased);
    ask.want.min(available / shares).max(ask.need).min(available)
}
