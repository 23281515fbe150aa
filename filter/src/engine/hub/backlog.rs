//! The leases that a worker has yet to renew or to hand back, and the debts that it has yet to report. They outlive a config.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::rc::Rc;

use super::lease::IDLE_MS;
use crate::engine::bucket::Bucket;
use crate::engine::shards::Id;
use crate::engine::shares::{Claim, Shares};

/// A lease past its tenant's share of these is not watched, and what is left of it goes when its window does.
const CAPACITY: usize = 40_000;

/// Debts go with any call. They cause one when the oldest is this old, or when there are this many.
const REPORT_DEBTS_MS: u64 = 2_000;
const DEBTS_IN_A_CALL: usize = 200;

pub(super) struct Backlog {
    renewals: BTreeMap<Id, (Bucket, Claim)>,
    renewal_shares: Rc<Shares>,
    /// The leases that this worker was granted, oldest first.
    held: VecDeque<Held>,
    held_ids: HashSet<Id>,
    held_shares: Rc<Shares>,
    /// Oldest first. A bucket can be here twice, and then has nothing to report the second time.
    debts: VecDeque<Debt>,
    debt_shares: Rc<Shares>,
}

struct Debt {
    bucket: Bucket,
    label: String,
    since_ms: u64,
    _share: Claim,
}

struct Held {
    bucket: Bucket,
    checked_ms: u64,
    _share: Claim,
}

impl Default for Backlog {
    fn default() -> Self {
        Self {
            renewals: BTreeMap::new(),
            renewal_shares: Shares::new(CAPACITY),
            held: VecDeque::new(),
            held_ids: HashSet::new(),
            held_shares: Shares::new(CAPACITY),
            debts: VecDeque::new(),
            debt_shares: Shares::new(CAPACITY),
        }
    }
}

impl Backlog {
    pub(super) fn has_renewals(&self) -> bool {
        !self.renewals.is_empty()
    }

    pub(super) fn renew(&mut self, bucket: &Bucket) {
        if let Some((queued, _)) = self.renewals.get_mut(&bucket.id) {
            *queued = *bucket;
        } else if let Some(share) = self.renewal_shares.claim(bucket.owner, 1) {
            self.renewals.insert(bucket.id, (*bucket, share));
        }
    }

    pub(super) fn next_renewal(&mut self) -> Option<Bucket> {
        self.renewals.pop_first().map(|(_, (bucket, _))| bucket)
    }

    /// Says whether there was room. Otherwise the debt is reported when its bucket next needs the hub.
    pub(super) fn report(&mut self, bucket: &Bucket, label: String, now_ms: u64) -> bool {
        let Some(share) = self.debt_shares.claim(bucket.owner, 1) else { return false };
        self.debts.push_back(Debt { bucket: *bucket, label, since_ms: now_ms, _share: share });
        true
    }

    pub(super) fn has_due_debts(&self, now_ms: u64) -> bool {
        let is_old = |debt: &Debt| now_ms.abs_diff(debt.since_ms) >= REPORT_DEBTS_MS;
        self.debts.len() >= DEBTS_IN_A_CALL || self.debts.front().is_some_and(is_old)
    }

    pub(super) fn next_debt(&mut self) -> Option<(Bucket, String)> {
        self.debts.pop_front().map(|debt| (debt.bucket, debt.label))
    }

    /// Has the lease looked at again in a while.
    pub(super) fn hold(&mut self, bucket: &Bucket, now_ms: u64) {
        if let Some(share) = self.held_shares.claim(bucket.owner, 1)
            && self.held_ids.insert(bucket.id)
        {
            self.held.push_back(Held { bucket: *bucket, checked_ms: now_ms, _share: share });
        }
    }

    /// Takes a held lease that may have fallen idle by now.
    pub(super) fn next_due(&mut self, now_ms: u64) -> Option<Bucket> {
        let Held { bucket, .. } =
            self.held.pop_front_if(|held| now_ms.abs_diff(held.checked_ms) >= IDLE_MS)?;
        self.held_ids.remove(&bucket.id);
        Some(bucket)
    }
}
