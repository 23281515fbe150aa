//! This replica's seat, which lets all its workers spend standing shares. `postern_shared::hub::seats` has the protocol.
//!
//! A replica takes a seat when a request could use one. It resigns when none has for a while, so that a proxy which is
//! drained before it stops leaves no share kept back.

use std::cell::Cell;

use postern_shared::hub::seats::{LONGEST_WINDOW_MS, PARTS, Poll, Position, SEAT_MS, SeatGrant};

use super::lease::is_soon;
use crate::engine::bucket::Bucket;
use crate::engine::host::Host;
use crate::engine::shards::update_words;

const POLL_PERIOD_MS: u64 = 750;
/// By then every worker has long reported what it spent.
const RESIGN_AFTER_MS: u64 = 4_000;
/// A use is written down no more often than this.
const USE_PRECISION_MS: u64 = 500;

/// A worker goes by what it has read for this long. The replica cannot resign so soon after a use.
const READING_LASTS_MS: u64 = 200;

pub(super) struct Seat {
    key: String,
    /// For each part, this worker need not look again before then.
    covered_until_ms: [Cell<u64>; PARTS],
}

#[derive(Default)]
struct State {
    /// Until then it does not resign.
    wanted_until_ms: u64,
    is_held: bool,
    polled_ms: u64,
    next_poll_ms: u64,
    parts: [Part; PARTS],
}

#[derive(Clone, Copy, Default)]
struct Part {
    position: Position,
    valid_until_ms: u64,
}

impl State {
    fn decode(words: &[u64]) -> Self {
        let [wanted_until_ms, is_held, polled_ms, next_poll_ms, ref rest @ ..] = *words else {
            return Self::default();
        };
        let mut state =
            Self { wanted_until_ms, is_held: is_held != 0, polled_ms, next_poll_ms, ..Self::default() };
        for (part, [seat, entry, valid_until_ms]) in
            state.parts.iter_mut().zip(rest.as_chunks().0.iter().copied())
        {
            *part = Part { position: Position { seat, entry }, valid_until_ms };
        }
        state
    }

    fn encode(&self) -> Vec<u64> {
        let mut words = vec![self.wanted_until_ms, self.is_held.into(), self.polled_ms, self.next_poll_ms];
        for Part { position, valid_until_ms } in self.parts {
            words.extend([position.seat, position.entry, valid_until_ms]);
        }
        words
    }
}

impl Seat {
    pub(super) fn new(salt: &str) -> Self {
        Self { key: format!("postern/1/seat/{salt}"), covered_until_ms: Default::default() }
    }

    /// `change` says whether it has changed anything.
    fn update(&self, host: &dyn Host, change: &dyn Fn(&mut State) -> bool) -> Option<(State, bool)> {
        update_words(host, &self.key, |words| {
            let mut state = State::decode(words);
            let has_changed = change(&mut state);
            if has_changed {
                *words = state.encode();
            }
            (state, has_changed)
        })
    }

    /// Whether the seat covers the bucket now. Asking also keeps the seat, or has one taken.
    pub(super) fn covers(&self, host: &dyn Host, bucket: &Bucket, now_ms: u64) -> bool {
        let Some(covered_until_ms) = self.covered_until_ms.get(usize::from(bucket.id[0] >> 4)) else {
            return false;
        };
        if !is_soon(covered_until_ms.get(), now_ms, READING_LASTS_MS) {
            self.note_use(host, now_ms);
        }
        is_soon(covered_until_ms.get(), now_ms, READING_LASTS_MS)
    }

    #[inline(never)]
    fn note_use(&self, host: &dyn Host, now_ms: u64) {
        let updated = self.update(host, &|state| {
            let is_stale = state.wanted_until_ms + USE_PRECISION_MS < now_ms + RESIGN_AFTER_MS;
            if is_stale {
                state.wanted_until_ms = now_ms + RESIGN_AFTER_MS;
            }
            is_stale
        });
        let (state, _) = updated.unwrap_or_default();
        for (covered_until_ms, Part { valid_until_ms, .. }) in self.covered_until_ms.iter().zip(state.parts) {
            let is_valid = is_soon(valid_until_ms, now_ms, SEAT_MS);
            covered_until_ms.set(if is_valid { valid_until_ms.min(now_ms + READING_LASTS_MS) } else { 0 });
        }
    }

    /// Takes the turn to poll, if that is due or a report is going out anyway.
    pub(super) fn take_poll(&self, host: &dyn Host, reports: bool, now_ms: u64) -> Option<Poll> {
        let (state, polls) = self.update(host, &|state| {
            let is_wanted = now_ms < state.wanted_until_ms;
            let is_due = !is_soon(state.next_poll_ms, now_ms, POLL_PERIOD_MS)
                || (reports && is_wanted && state.is_held);
            let polls = is_due && (is_wanted || state.is_held);
            if polls {
                (state.is_held, state.polled_ms, state.next_poll_ms) =
                    (is_wanted, now_ms, now_ms + POLL_PERIOD_MS);
            }
            if polls && !is_wanted {
                state.parts = Default::default();
            }
            polls
        })?;
        polls.then(|| Poll { positions: state.parts.map(|part| part.position), resigns: !state.is_held })
    }

    /// Call this only once the hot buckets in `grants` are closed.
    pub(super) fn polled(&self, host: &dyn Host, grants: &[Option<SeatGrant>], sent_ms: u64) {
        self.update(host, &|state| {
            // Otherwise a later poll has been sent, and that may have resigned.
            let is_current = state.is_held && state.polled_ms == sent_ms;
            for (part, grant) in state.parts.iter_mut().zip(grants).filter(|_| is_current) {
                let Some(grant) = grant else { continue };
                let valid_until_ms = if grant.may_spend { sent_ms + SEAT_MS } else { 0 };
                *part = Part { position: grant.position, valid_until_ms };
                if grant.has_more {
                    state.next_poll_ms = 0;
                }
            }
            is_current
        });
    }

    /// While the hub is down, limits are counted as in any outage.
    pub(super) fn suspend(&self, host: &dyn Host) {
        self.update(host, &|state| {
            for part in &mut state.parts {
                part.valid_until_ms = 0;
            }
            state.is_held
        });
    }

    /// Something that was spent may not have reached the hub, so the seat is kept until that could not matter.
    pub(super) fn keep_after_failure(&self, host: &dyn Host, now_ms: u64) {
        self.update(host, &|state| {
            let was_in_use = state.is_held || now_ms.abs_diff(state.polled_ms) < SEAT_MS;
            if was_in_use {
                state.wanted_until_ms = now_ms + LONGEST_WINDOW_MS;
            }
            was_in_use
        });
    }
}
