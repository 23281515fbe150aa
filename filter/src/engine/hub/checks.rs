//! Sends a worker's outside checks to the hub, each as a call of its own.

use std::collections::{BTreeSet, VecDeque};

use postern_shared::hub::{CHECK_PATH, CheckRequest};

use super::calls::{Call, Purpose};
use super::{Awaited, Link, Wait};
use crate::engine::outside::{Key, Question};
use crate::engine::{Engine, Host, hex};

/// For each check, so that a slow service leaves room for the others.
const MAX_UNDER_WAY: usize = 64;
/// Past this many, a callback is dropped.
const MAX_UNAWAITED: usize = 1_000;
/// What the way to the hub and back may add to a check's own timeout.
pub(super) const SLACK_MS: u64 = 1_000;

#[derive(Default)]
pub(super) struct Asking {
    unawaited: VecDeque<(Question, bool)>,
    /// The check of each call.
    under_way: Vec<String>,
    /// Those whose answers will be kept, and so need not be asked twice.
    keys: BTreeSet<Key>,
}

impl Asking {
    pub(super) fn has_work(&self) -> bool {
        !self.unawaited.is_empty()
    }

    fn has_room(&self, question: &Question) -> bool {
        self.under_way.iter().filter(|id| **id == question.check.id).count() < MAX_UNDER_WAY
    }
}

impl Link {
    pub(in crate::engine) fn send_later(&self, questions: Vec<(Question, bool)>) {
        let unawaited = &mut self.worker.borrow_mut().checks.unawaited;
        unawaited.extend(questions.into_iter().take(MAX_UNAWAITED.saturating_sub(unawaited.len())));
    }

    pub(super) fn check_calls<'a>(
        &self,
        host: &dyn Host,
        waits: impl Iterator<Item = &'a Wait>,
        now_ms: u64,
    ) -> Vec<Call> {
        let (asking, mut calls) = (&mut self.worker.borrow_mut().checks, Vec::new());
        // False if the question must wait for room.
        let mut start = |asking: &mut Asking, question: &Question, keeps_answer: bool| {
            if keeps_answer && asking.keys.contains(&question.key) {
                return true;
            }
            if !asking.has_room(question) {
                return false;
            }
            asking.keys.extend(keeps_answer.then_some(question.key));
            asking.under_way.push(question.check.id.clone());
            let request = CheckRequest {
                gateway: self.gateway.clone(),
                nonce: hex(&host.random()),
                check: question.check.id.clone(),
                arguments: &question.arguments,
            };
            let purpose = Purpose::Check(question.clone(), keeps_answer);
            calls.push(Call::new(
                CHECK_PATH,
                serde_json::to_vec(&request),
                question.check.timeout_ms + SLACK_MS,
                purpose,
                now_ms,
            ));
            true
        };
        for wait in waits {
            if let Awaited::Answer(question) = &wait.awaited {
                start(asking, question, true);
            }
        }
        let mut unawaited = std::mem::take(&mut asking.unawaited);
        unawaited.retain(|(question, keeps_answer)| !start(asking, question, *keeps_answer));
        asking.unawaited = unawaited;
        calls
    }

    pub(super) fn check_replied(
        &self,
        engine: &Engine,
        call: &Call,
        question: &Question,
        keeps_answer: bool,
        body: Option<&[u8]>,
        now_ms: u64,
    ) {
        let asking = &mut self.worker.borrow_mut().checks;
        asking
            .under_way
            .iter()
            .position(|id| *id == question.check.id)
            .map(|at| asking.under_way.swap_remove(at));
        if keeps_answer {
            asking.keys.remove(&question.key);
            engine.auth.outside().learn(
                question,
                body.and_then(|body| self.verified(call, body)),
                body.map_or(0, <[u8]>::len),
                now_ms,
            );
        }
    }
}
