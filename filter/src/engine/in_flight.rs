//! Counts a replica's requests in flight, and the slots that the hub has granted for them.
//!
//! Each request is counted in an epoch, and its worker carries it on to the next. So if a worker traps, its requests
//! stop counting by themselves.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use postern_shared::hub::{Grant, LeaseRequest};

use super::bucket::Bucket;
use super::host::Host;
use super::shards::{Id, MAX_ATTEMPTS, PINNED, Record, Shards};

/// The hub frees a replica's slots if it does not hear of them for this long.
pub(super) const HOLD_MS: u64 = 10_000;
const EPOCH_MS: u64 = 10_000;
const CHECK_PERIOD_MS: u64 = 100;
/// A replica asks for spare slots up to this fraction of the limit.
const SPARE_FRACTION: u64 = 8;
/// After the hub had too few slots, it is asked no more often than this, and is believed for that long.
const RETRY_MS: u64 = 15;
const SHORTAGE_MS: u64 = 1_000;
/// Longer than any call, so that only a worker that has died loses its turn to ask.
const TURN_MS: u64 = 2_000;
const UNAVAILABLE_MS: u64 = 500;
const WORDS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    Free,
    Full,
    /// The hub must be asked.
    Unknown,
    /// It would have to be, and has just failed to answer for this bucket.
    Unreachable,
}

#[derive(Clone, Copy)]
pub(super) enum Counted {
    Locally,
    ByTheHub,
    /// It is counted locally for now. The hub is told when it is back, of this whole bucket.
    InAnOutage(Bucket),
}

/// It outlives a config, as requests do.
pub(super) struct InFlight {
    table: Shards<WORDS>,
    /// The buckets that this worker has requests in, or must look at once more.
    own: RefCell<BTreeMap<Id, Own>>,
    /// Those that have a slot to hand back at once.
    released: RefCell<Vec<Bucket>>,
    checked_ms: Cell<u64>,
}

struct Own {
    bucket: Bucket,
    count: u64,
    epoch: u64,
    is_global: bool,
}

#[derive(Clone, Copy, Default)]
struct State {
    epoch: u64,
    /// The requests of the epoch before it, and its own.
    counts: [u64; 2],
    held: u64,
    held_until_ms: u64,
    next_ask_ms: u64,
    short_until_ms: u64,
    unavailable_until_ms: u64,
}

impl State {
    fn at(now_ms: u64, record: Option<Record<WORDS>>) -> Self {
        let [
            stored,
            previous,
            current,
            held,
            held_until_ms,
            next_ask_ms,
            short_until_ms,
            unavailable_until_ms,
        ] = record.map_or([0; WORDS], |record| record.words);
        let now = now_ms / EPOCH_MS;
        let (epoch, counts) = match now.checked_sub(stored) {
            Some(0) => (now, [previous, current]),
            Some(1) => (now, [current, 0]),
            // Another worker's clock reading may be a little later.
            None if stored == now + 1 => (stored, [previous, current]),
            _ => return Self { epoch: now, ..Self::default() },
        };
        let held = if now_ms < held_until_ms { held } else { 0 };
        Self { epoch, counts, held, held_until_ms, next_ask_ms, short_until_ms, unavailable_until_ms }
    }

    fn busy(&self) -> u64 {
        self.counts[0].saturating_add(self.counts[1])
    }

    /// Moves a worker's requests to the current epoch, and makes them `count`.
    fn recount(&mut self, own: &Own, count: u64) {
        let age = usize::try_from(self.epoch.wrapping_sub(own.epoch)).unwrap_or(usize::MAX);
        if let Some(counted) = self.counts.iter_mut().rev().nth(age) {
            *counted = counted.saturating_sub(own.count);
        }
        self.counts[1] = self.counts[1].saturating_add(count);
    }

    fn room(&self, bucket: &Bucket, is_global: bool, now_ms: u64) -> Room {
        match self.busy() {
            busy if busy >= bucket.rate.limit => Room::Full,
            busy if !is_global || busy < self.held => Room::Free,
            _ if now_ms < self.short_until_ms => Room::Full,
            _ if now_ms < self.unavailable_until_ms => Room::Unreachable,
            _ => Room::Unknown,
        }
    }
}

/// How long a request waits for a slot before it is refused. A client can be quicker to send its next request than
/// another worker or replica is to free the last one's slot, or a spare.
pub(super) fn grace_ms(bucket: &Bucket, is_global: bool) -> u64 {
    if is_global && bucket.rate.limit >= SPARE_FRACTION { 3 * CHECK_PERIOD_MS } else { 50 }
}

impl InFlight {
    pub(super) fn new() -> Self {
        Self {
            table: Shards::new(b"postern/1/f", 16).with_pinning(),
            own: RefCell::default(),
            released: RefCell::default(),
            checked_ms: Cell::new(0),
        }
    }

    fn read(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> State {
        State::at(now_ms, self.table.read(host, &bucket.id, bucket.owner, now_ms).record)
    }

    /// Applies `change` as one step among the workers, unless it returns false. Returns the state after it.
    fn update(
        &self,
        host: &dyn Host,
        bucket: &Bucket,
        now_ms: u64,
        change: &dyn Fn(&mut State) -> bool,
    ) -> Option<State> {
        for _ in 0..MAX_ATTEMPTS {
            let slot = self.table.read(host, &bucket.id, bucket.owner, now_ms);
            let mut state = State::at(now_ms, slot.record);
            if slot.is_blocked(now_ms) || !change(&mut state) {
                return None;
            }
            let State {
                epoch,
                counts: [previous, current],
                held,
                held_until_ms,
                next_ask_ms,
                short_until_ms,
                unavailable_until_ms,
            } = state;
            let record = Record {
                expires_ms: (epoch + 2) * EPOCH_MS,
                eviction_priority: if state.busy() > 0 { PINNED } else { u8::from(held > 0) },
                words: [
                    epoch,
                    previous,
                    current,
                    held,
                    held_until_ms,
                    next_ask_ms,
                    short_until_ms,
                    unavailable_until_ms,
                ],
            };
            if slot.write(host, Some(record), now_ms).is_some() {
                return Some(state);
            }
        }
        None
    }

    pub(super) fn count(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> u64 {
        self.read(host, bucket, now_ms).busy()
    }

    pub(super) fn room(&self, host: &dyn Host, bucket: &Bucket, is_global: bool, now_ms: u64) -> Room {
        self.read(host, bucket, now_ms).room(bucket, is_global, now_ms)
    }

    /// Says whether there was room.
    pub(super) fn enter(&self, host: &dyn Host, bucket: &Bucket, counted: Counted, now_ms: u64) -> bool {
        let (whole, needs_grant, is_global) = match counted {
            Counted::Locally => (*bucket, false, false),
            Counted::ByTheHub => (*bucket, true, true),
            Counted::InAnOutage(whole) => (whole, false, true),
        };
        let mut all = self.own.borrow_mut();
        let own = all.entry(bucket.id).or_insert(Own { bucket: whole, count: 0, epoch: 0, is_global });
        let entered = self.update(host, bucket, now_ms, &|state| {
            let has_room = state.room(bucket, needs_grant, now_ms) == Room::Free;
            state.recount(own, own.count + 1);
            has_room
        });
        if let Some(State { epoch, .. }) = entered {
            *own = Own { bucket: whole, count: own.count + 1, epoch, is_global };
        }
        entered.is_some()
    }

    pub(super) fn leave(&self, host: &dyn Host, id: &Id, now_ms: u64) {
        let mut all = self.own.borrow_mut();
        let Some(own) = all.get_mut(id) else { return };
        self.carry_on(host, own, own.count.saturating_sub(1), now_ms);
        // With a small limit there are no spare slots, since another replica would soon miss them.
        if own.is_global && own.bucket.rate.limit < SPARE_FRACTION {
            self.released.borrow_mut().push(own.bucket);
        }
    }

    fn carry_on(&self, host: &dyn Host, own: &mut Own, count: u64, now_ms: u64) {
        let counted = self.update(host, &own.bucket, now_ms, &|state| {
            state.recount(own, count);
            // A slot that has been freed is handed back without the pause after a shortage.
            if count < own.count && state.next_ask_ms <= now_ms + RETRY_MS {
                state.next_ask_ms = 0;
            }
            true
        });
        (own.count, own.epoch) = (count, counted.map_or(own.epoch, |state| state.epoch));
    }

    pub(super) fn has_releases(&self) -> bool {
        !self.released.borrow().is_empty()
    }

    /// Call this often. It carries requests on, and notes the buckets that the hub should hear of.
    pub(super) fn tick(&self, host: &dyn Host, now_ms: u64) {
        if now_ms.abs_diff(self.checked_ms.get()) < CHECK_PERIOD_MS / 2 {
            return;
        }
        self.checked_ms.set(now_ms);
        let mut due = Vec::new();
        self.own.borrow_mut().retain(|_, own| {
            if own.count > 0 && own.epoch != now_ms / EPOCH_MS {
                self.carry_on(host, own, own.count, now_ms);
            }
            let state = own.is_global.then(|| self.read(host, &own.bucket, now_ms));
            let is_due = state.is_some_and(|state| {
                state.held > state.busy() || (own.count > 0 && state.held_until_ms < now_ms + HOLD_MS / 2)
            });
            due.extend(is_due.then_some(own.bucket));
            own.count > 0 || is_due
        });
        self.released.replace(due);
    }

    pub(super) fn next_due(&self) -> Option<Bucket> {
        self.released.borrow_mut().pop()
    }

    /// Takes the turn to ask. Spare slots are not used until the hub has granted them again.
    pub(super) fn begin_ask(
        &self,
        host: &dyn Host,
        bucket: &Bucket,
        waiting: u64,
        now_ms: u64,
    ) -> Option<LeaseRequest> {
        let limit = bucket.rate.limit;
        let need = |state: &State| state.busy().saturating_add(waiting).min(limit);
        let state = self.update(host, bucket, now_ms, &|state| {
            let has_turn = now_ms >= state.next_ask_ms.max(state.unavailable_until_ms);
            (state.held, state.next_ask_ms) = (state.held.min(need(state)), now_ms + TURN_MS);
            has_turn
        })?;
        let need = need(&state);
        Some(LeaseRequest {
            limit,
            window_ms: HOLD_MS,
            in_flight: true,
            spent: state.busy().min(need),
            need,
            want: (need + (2 * need).min(limit / SPARE_FRACTION)).min(limit),
            ..LeaseRequest::default()
        })
    }

    /// `grant` is absent if the call failed.
    pub(super) fn end_ask(
        &self,
        host: &dyn Host,
        bucket: &Bucket,
        grant: Option<&Grant>,
        sent_ms: u64,
        now_ms: u64,
    ) {
        self.update(host, bucket, now_ms, &|state| {
            let is_short = grant.is_some_and(|grant| grant.remaining == 0);
            if let Some(grant) = grant {
                (state.held, state.held_until_ms) = (grant.granted, sent_ms + grant.ttl_ms.min(HOLD_MS));
            }
            state.unavailable_until_ms = if grant.is_none() { now_ms + UNAVAILABLE_MS } else { 0 };
            state.short_until_ms = if is_short { now_ms + SHORTAGE_MS } else { 0 };
            state.next_ask_ms = if is_short && state.held <= state.busy() { now_ms + RETRY_MS } else { 0 };
            true
        });
        // This has the grant looked at later, even if the request that waited for it has gone.
        let own = Own { bucket: *bucket, count: 0, epoch: 0, is_global: true };
        self.own.borrow_mut().entry(bucket.id).or_insert(own);
    }
}
