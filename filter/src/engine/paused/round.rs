//! Tells which paused requests must go on waiting, in one round over them.

use std::collections::HashSet;

use crate::engine::Engine;
use crate::engine::bucket::Bucket;
use crate::engine::host::Host;
use crate::engine::hub::LeaseState;
use crate::engine::in_flight::Room;
use crate::engine::shards::Id;
use crate::engine::wait::{Awaited, Wait};

/// A round's calls and replies leave only when it ends. So while requests wait for something other than a turn, a
/// round starts no costly work after this long.
const SHARED_ROUND_US: u64 = 1_500;

/// It remembers what it has found to be still awaited, so that it need not look that up for each request.
pub(super) struct Round<'a> {
    engine: &'a Engine,
    host: &'a dyn Host,
    now_ms: u64,
    /// Each bucket has a cost beside it that its lease does not cover.
    unleased: HashSet<(Id, u64)>,
    /// Other replicas may still hand back some of these.
    pending: HashSet<(Id, u64)>,
    /// Other workers still have slices of these buckets.
    sliced: HashSet<Id>,
    tenants_without_a_turn: Vec<u64>,
    /// This is when the round started, if it must be short.
    shared_since_us: Option<u64>,
}

impl<'a> Round<'a> {
    pub(super) fn new(engine: &'a Engine, host: &'a dyn Host, now_ms: u64, is_shared: bool) -> Self {
        let shared_since_us = is_shared.then(|| host.now_us()).flatten();
        Self {
            engine,
            host,
            now_ms,
            unleased: HashSet::new(),
            pending: HashSet::new(),
            sliced: HashSet::new(),
            tenants_without_a_turn: Vec::new(),
            shared_since_us,
        }
    }

    pub(super) fn is_still_waiting(&mut self, wait: &Wait) -> bool {
        let (state, now_ms) = (&self.engine.state, self.now_ms);
        match &wait.awaited {
            Awaited::Keys(set) => self.engine.config.auth.key_sets().may_refetch(*set, now_ms).is_some(),
            Awaited::Answer(pending_check) => state.auth_caches.answers.get(pending_check, now_ms).is_none(),
            Awaited::Pod(address) => state.pods.is_worth_asking_about(*address, now_ms),
            Awaited::KeyShard { table, shard } => {
                self.engine.config.auth.key_tables().get(*table).is_some_and(|table| !table.has_shard(*shard))
            }
            Awaited::Secret(id) => state.auth_caches.secrets.is_pending(id),
            Awaited::Leases(wants) => wants.iter().any(|want| self.lacks_lease(&want.bucket)),
            Awaited::Returns(want) => self.is_pending(&want.bucket),
            Awaited::Slot { want, is_global, .. } => {
                state.in_flight.room(self.host, &want.bucket, *is_global, now_ms) == Room::Full
            }
            Awaited::Refunds(bucket, count) => state.in_flight.count(self.host, bucket, now_ms) >= *count,
            Awaited::Slices(bucket) => self.has_slices_out(bucket),
            Awaited::Turn(_) => self.lacks_turn(wait.owner),
            Awaited::Body => true,
        }
    }

    fn lacks_lease(&mut self, bucket: &Bucket) -> bool {
        let key = (bucket.id, bucket.cost);
        if self.unleased.contains(&key) {
            return true;
        }
        let Some(hub) = &self.engine.state.hub else { return false };
        let is_unknown = if bucket.in_flight {
            let room = self.engine.state.in_flight.room(self.host, bucket, true, self.now_ms);
            room == Room::Unknown && !hub.is_down(self.host)
        } else {
            matches!(hub.lease_state(self.host, bucket, self.now_ms), LeaseState::Unknown)
        };
        if is_unknown {
            self.unleased.insert(key);
        }
        is_unknown
    }

    fn is_pending(&mut self, bucket: &Bucket) -> bool {
        let key = (bucket.id, bucket.cost);
        let state = || Some(self.engine.state.hub.as_ref()?.lease_state(self.host, bucket, self.now_ms));
        self.pending.contains(&key)
            || (matches!(state(), Some(LeaseState::Pending(_))) && self.pending.insert(key))
    }

    fn has_slices_out(&mut self, bucket: &Bucket) -> bool {
        let slices = self.engine.state.slices.as_ref();
        self.sliced.contains(&bucket.id)
            || (slices.is_some_and(|slices| slices.has_holders(self.host, bucket, self.now_ms))
                && self.sliced.insert(bucket.id))
    }

    fn lacks_turn(&mut self, owner: u64) -> bool {
        if self.tenants_without_a_turn.contains(&owner) {
            return true;
        }
        let turns = &self.engine.state.turns;
        let has_turn = self.host.now_us().is_none_or(|now_us| {
            self.shared_since_us.is_none_or(|since_us| now_us.abs_diff(since_us) < SHARED_ROUND_US)
                && turns.admits(owner, true, now_us)
        });
        if !has_turn {
            self.tenants_without_a_turn.push(owner);
        }
        !has_turn
    }
}
