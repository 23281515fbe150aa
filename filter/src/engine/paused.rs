//! One worker's paused requests.
//!
//! Each tenant has a queue for each kind of wait, and a share of the memory. A round looks only at the front of
//! each queue, and takes the tenants in turn, so one tenant's backlog costs the others next to nothing.

mod round;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use postern_shared::config::Index;
use postern_shared::hub::MAX_ASKS;

use super::Engine;
use super::host::Host;
use super::hub::Call;
use super::shares::{Claim, Shares};
use super::wait::{Awaited, Wait};
use round::Round;

const CAPACITY_BYTES: usize = 32 << 20;
/// Envoy carries out each answer of one callback a level deeper in its stack, and the VM traps at about 300.
/// Short rounds also let the worker read other tenants' requests sooner.
const MAX_DECISIONS_PER_ROUND: usize = 32;
/// How far a round looks into one queue, and into all of a tenant's together.
const QUEUE_FRONT: usize = MAX_ASKS;
const TENANT_FRONT: usize = 2 * QUEUE_FRONT;

/// Names a paused request. An earlier request has a lower one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// `T` is however the caller knows a request.
pub struct PausedRequests<T> {
    paused: BTreeMap<Ticket, Paused<T>>,
    /// By the tenant's tag. None is empty.
    queues: BTreeMap<u64, BTreeMap<Kind, BTreeSet<Ticket>>>,
    memory: Rc<Shares>,
    tickets_issued: u64,
    rounds: usize,
}

/// Waits of one kind end in about the order in which they began, so they can share a queue.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Leases,
    Returns,
    Slot,
    Slices,
    Keys(Index),
    Pod,
    KeyTable(usize),
    Secret(Rc<str>),
    Check(String),
    Turn(u64),
    Body,
}

impl Kind {
    fn of(wait: &Wait) -> Self {
        match &wait.awaited {
            Awaited::Leases(_) => Self::Leases,
            Awaited::Returns(_) | Awaited::Refunds(..) => Self::Returns,
            Awaited::Slot { .. } => Self::Slot,
            Awaited::Slices(_) => Self::Slices,
            Awaited::Keys(set) => Self::Keys(*set),
            Awaited::Pod(_) => Self::Pod,
            Awaited::KeyShard { table, .. } => Self::KeyTable(*table),
            Awaited::Secret(id) => Self::Secret(id.clone()),
            Awaited::Answer(pending_check) => Self::Check(pending_check.check.id.clone()),
            Awaited::Turn(queue) => Self::Turn(*queue),
            Awaited::Body => Self::Body,
        }
    }
}

struct Paused<T> {
    request: T,
    wait: Wait,
    since_ms: u64,
    _memory: Claim,
}

impl<T> Default for PausedRequests<T> {
    fn default() -> Self {
        Self::within(Shares::new(CAPACITY_BYTES))
    }
}

impl<T> PausedRequests<T> {
    fn within(memory: Rc<Shares>) -> Self {
        Self { paused: BTreeMap::new(), queues: BTreeMap::new(), memory, tickets_issued: 0, rounds: 0 }
    }

    /// An empty one for the next config. The two share one bound on memory.
    pub fn successor(&self) -> Self {
        Self::within(self.memory.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.paused.is_empty()
    }

    /// Whether every tenant has room left. [`Self::has_room_for`] asks about one request's.
    pub fn has_room(&self) -> bool {
        self.queues.keys().all(|owner| self.memory.has_room(*owner, 0))
    }

    pub fn has_room_for(&self, wait: &Wait) -> bool {
        self.memory.has_room(wait.owner, wait.bytes)
    }

    /// This is [`Self::pause`], for programs of earlier releases.
    #[doc(hidden)]
    pub fn enter(&mut self, request: T, wait: Wait, now_ms: u64) {
        self.pause(request, wait, now_ms);
    }

    /// Ask [`Self::has_room_for`] first.
    pub fn pause(&mut self, request: T, wait: Wait, now_ms: u64) -> Ticket {
        self.tickets_issued += 1;
        let ticket = Ticket(self.tickets_issued);
        self.insert(ticket, request, wait, now_ms);
        ticket
    }

    /// For a request whose client has gone.
    pub fn cancel(&mut self, ticket: Ticket) {
        self.take(ticket);
    }

    /// As [`Self::cancel`], but it goes through every request.
    pub fn remove(&mut self, is_gone: impl Fn(&T) -> bool) {
        let gone = self.paused.iter().filter(|(_, paused)| is_gone(&paused.request));
        for ticket in gone.map(|(ticket, _)| *ticket).collect::<Vec<_>>() {
            self.cancel(ticket);
        }
    }

    /// This is kept for programs of earlier releases. Unlike [`Self::poll`], it cannot finish an external check.
    #[doc(hidden)]
    #[must_use]
    pub fn advance(
        &mut self,
        engine: &Engine,
        host: &dyn Host,
        mut decide_again: impl FnMut(&T, bool) -> Option<Wait>,
    ) -> Vec<Call> {
        self.poll(engine, host, |request, _, may_wait| decide_again(request, may_wait))
    }

    #[doc(hidden)]
    #[must_use]
    pub fn advance_with_waits(
        &mut self,
        engine: &Engine,
        host: &dyn Host,
        decide_again: impl FnMut(&T, &Wait, bool) -> Option<Wait>,
    ) -> Vec<Call> {
        self.poll(engine, host, decide_again)
    }

    /// Has `decide_again` take some of the requests whose waits are over, and returns the calls to make now. It is
    /// given the wait and told whether the request may wait once more, and returns that wait if it does.
    ///
    /// Call this often while [`Self::is_empty`] is false or [`Engine::has_hub_work`] is true, now and then
    /// otherwise, and after each reply.
    #[must_use]
    pub fn poll(
        &mut self,
        engine: &Engine,
        host: &dyn Host,
        mut decide_again: impl FnMut(&T, &Wait, bool) -> Option<Wait>,
    ) -> Vec<Call> {
        let now_ms = host.now_ms();
        engine.forget_what_is_outdated(now_ms);
        engine.state.in_flight.tick(host, now_ms);
        if let Some(slices) = &engine.state.slices {
            slices.hand_back_old(engine.state.limit_stores(), host, now_ms);
        }
        let kinds = || self.queues.values().flat_map(BTreeMap::keys);
        let is_turn = |kind: &Kind| matches!(kind, Kind::Turn(_));
        let is_shared = kinds().any(is_turn) && !kinds().all(is_turn);
        let mut round = Round::new(engine, host, now_ms, is_shared);
        let mut still_waiting = Vec::new();
        let mut decisions = 0;
        for ticket in self.next_round() {
            let Some(Paused { wait, since_ms, .. }) = self.paused.get(&ticket) else { continue };
            let is_in_time = now_ms.abs_diff(*since_ms) < wait.timeout_ms();
            if is_in_time && round.is_still_waiting(wait) {
                still_waiting.push(ticket);
                continue;
            }
            if decisions == MAX_DECISIONS_PER_ROUND {
                continue;
            }
            decisions += 1;
            let Some((request, wait, since_ms)) = self.take(ticket) else { continue };
            if let Some(next) = decide_again(&request, &wait, is_in_time && self.has_room_for(&wait)) {
                // Each answer is a step forward, and a policy has only so many checks.
                let has_progressed = next.resume_state.answers.len() > wait.resume_state.answers.len();
                self.insert(ticket, request, next, if has_progressed { now_ms } else { since_ms });
                still_waiting.push(ticket);
            }
        }
        let Some(hub) = &engine.state.hub else { return Vec::new() };
        let waits = still_waiting.iter().filter_map(|ticket| Some(&self.paused.get(ticket)?.wait));
        hub.calls(engine.hub_data(), host, &waits.collect::<Vec<_>>(), now_ms)
    }

    fn insert(&mut self, ticket: Ticket, request: T, wait: Wait, since_ms: u64) {
        self.queues.entry(wait.owner).or_default().entry(Kind::of(&wait)).or_default().insert(ticket);
        let memory = self.memory.claim_regardless(wait.owner, wait.bytes);
        self.paused.insert(ticket, Paused { request, wait, since_ms, _memory: memory });
    }

    fn take(&mut self, ticket: Ticket) -> Option<(T, Wait, u64)> {
        let Paused { request, wait, since_ms, .. } = self.paused.remove(&ticket)?;
        let (queues, kind) = (self.queues.get_mut(&wait.owner)?, Kind::of(&wait));
        let queue = queues.get_mut(&kind)?;
        queue.remove(&ticket);
        if queue.is_empty() {
            queues.remove(&kind);
        }
        if queues.is_empty() {
            self.queues.remove(&wait.owner);
        }
        Some((request, wait, since_ms))
    }

    /// The requests at the front of the queues, in a fair order.
    fn next_round(&mut self) -> Vec<Ticket> {
        self.rounds = self.rounds.wrapping_add(1);
        // Scrambled, or a tenant that gets a turn every few rounds could start with the same queue each time.
        let first = self.rounds.wrapping_mul(0x9E37_79B9) >> 16;
        let of_tenant = |queues: &BTreeMap<Kind, BTreeSet<Ticket>>| {
            let depth = (TENANT_FRONT / queues.len().max(1)).clamp(1, QUEUE_FRONT);
            let front = |queue: &BTreeSet<Ticket>| queue.iter().take(depth).copied().collect();
            interleave(queues.values().map(front).collect(), first)
        };
        interleave(self.queues.values().map(of_tenant).collect(), self.rounds)
    }
}

/// The first of each list, then the second of each, and so on, starting with the list at `first`.
fn interleave(mut lists: Vec<Vec<Ticket>>, first: usize) -> Vec<Ticket> {
    let start = first.checked_rem(lists.len()).unwrap_or(0);
    lists.rotate_left(start);
    let (mut merged, mut position) = (Vec::new(), 0);
    while !lists.is_empty() {
        merged.extend(lists.iter().filter_map(|list| list.get(position)));
        position += 1;
        lists.retain(|list| position < list.len());
    }
    merged
}
