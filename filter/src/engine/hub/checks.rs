//! Sends a worker's external checks to the hub, each as a call of its own.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use postern_shared::hub::{CHECK_PATH, CheckRequest};
use postern_wire::ToJson;

use super::HubClient;
use super::calls::{Call, Purpose};
use crate::engine::external::Answers;
use crate::engine::host::Host;
use crate::engine::shares::{Claim, Shares};
use crate::engine::wait::{Awaited, BackgroundCheck, CheckKey, PendingCheck, Wait};

/// For each check, so that a slow service leaves room for the tenant's others.
const MAX_UNDER_WAY: usize = 64;
/// A call counts as at least `CALL_BYTES`, so one tenant has at most 256 under way.
const UNDER_WAY_BYTES: usize = 512 * CALL_BYTES;
const CALL_BYTES: usize = 16 << 10;
/// A callback past its tenant's share of this is dropped.
const UNAWAITED_BYTES: usize = 8 << 20;
const QUEUED_BYTES: usize = 1024;

/// The calls that one config has under way.
#[derive(Default)]
pub(super) struct CheckCall {
    /// How many there are of each check.
    counts: BTreeMap<String, usize>,
    /// Those whose answers will be kept, and so need not be asked twice.
    keys: BTreeSet<CheckKey>,
    /// One has found no room.
    were_delayed: bool,
}

/// The calls that no request waits for, and the room for all calls. They outlive a config.
pub(super) struct Outbox {
    /// By tenant and check. None is empty.
    queues: RefCell<BTreeMap<(u64, String), VecDeque<Unawaited>>>,
    queued: Rc<Shares>,
    under_way: Rc<Shares>,
}

struct Unawaited {
    pending_check: PendingCheck,
    keeps_answer: bool,
    _memory: Claim,
}

impl Default for Outbox {
    fn default() -> Self {
        Self {
            queues: RefCell::default(),
            queued: Shares::new(UNAWAITED_BYTES),
            under_way: Shares::new(UNDER_WAY_BYTES),
        }
    }
}

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.queues.borrow().is_empty()
    }
}

impl HubClient {
    /// Queues the checks, and returns how many there was no room for.
    pub(in crate::engine) fn send_later(&self, checks: Vec<BackgroundCheck>) -> u32 {
        let mut dropped = 0;
        for BackgroundCheck { pending_check, keeps_answer } in checks {
            let Some(memory) =
                self.outbox.queued.claim(pending_check.owner, QUEUED_BYTES + pending_check.bytes)
            else {
                dropped += 1;
                continue;
            };
            let mut queues = self.outbox.queues.borrow_mut();
            let queue = queues.entry((pending_check.owner, pending_check.check.id.clone())).or_default();
            queue.push_back(Unawaited { pending_check, keeps_answer, _memory: memory });
        }
        dropped
    }

    pub(in crate::engine) fn take_checks_were_delayed(&self) -> bool {
        std::mem::take(&mut self.worker.borrow_mut().checks.were_delayed)
    }

    pub(super) fn check_calls(&self, host: &dyn Host, waits: &[&Wait], now_ms: u64) -> Vec<Call> {
        let (asking, mut calls) = (&mut self.worker.borrow_mut().checks, Vec::new());
        // False if the question must wait for room.
        let mut start = |pending_check: &PendingCheck, keeps_answer: bool| {
            let id = &pending_check.check.id;
            if keeps_answer && asking.keys.contains(&pending_check.key) {
                return true;
            }
            let claim =
                || self.outbox.under_way.claim(pending_check.owner, pending_check.bytes.max(CALL_BYTES));
            let is_under_cap = asking.counts.get(id).is_none_or(|count| *count < MAX_UNDER_WAY);
            let Some(room) = is_under_cap.then(claim).flatten() else {
                asking.were_delayed = true;
                return false;
            };
            if keeps_answer {
                asking.keys.insert(pending_check.key);
            }
            *asking.counts.entry(id.clone()).or_default() += 1;
            let request = CheckRequest {
                gateway: self.gateway.clone(),
                nonce: hex::encode(host.random()),
                check: id.clone(),
                arguments: &pending_check.arguments,
            };
            let purpose = Purpose::Check { pending_check: pending_check.clone(), keeps_answer, _room: room };
            let timeout_ms = pending_check.timeout_ms();
            calls.push(Call::new(CHECK_PATH, request.to_json(), timeout_ms, purpose, now_ms));
            true
        };
        for wait in waits {
            if let Awaited::Answer(pending_check) = &wait.awaited {
                start(pending_check, true);
            }
        }
        self.outbox.queues.borrow_mut().retain(|_, queue| {
            while queue.pop_front_if(|next| start(&next.pending_check, next.keeps_answer)).is_some() {}
            !queue.is_empty()
        });
        calls
    }

    pub(super) fn check_replied(
        &self,
        answers: &Answers,
        call: &Call,
        pending_check: &PendingCheck,
        keeps_answer: bool,
        body: Option<&[u8]>,
        now_ms: u64,
    ) {
        let asking = &mut self.worker.borrow_mut().checks;
        if let Some(count) = asking.counts.get_mut(&pending_check.check.id) {
            *count = count.saturating_sub(1);
        }
        if keeps_answer {
            asking.keys.remove(&pending_check.key);
            answers.insert(
                pending_check,
                body.and_then(|body| self.verified(call, body)),
                body.map_or(0, <[u8]>::len),
                now_ms,
            );
        }
    }
}
