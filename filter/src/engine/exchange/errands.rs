//! What one request has asked of other services, over all the times that it is decided.

use super::Exchange;
use crate::engine::limit::Payment;
use crate::engine::outside::{Answer, Key, Question};

/// What a request takes with it while it waits, so that each time it is decided it gets further.
#[derive(Clone, Debug, Default)]
pub(in crate::engine) struct Recollection {
    pub(in crate::engine) answers: Vec<(Key, Answer)>,
    answer_bytes: usize,
    /// What `beforeAuth` limits were charged before another service was called.
    pub(in crate::engine) payments: Vec<Payment>,
    /// `request.time`, which may be among a question's arguments.
    pub(super) arrived_ms: Option<u64>,
}

impl Recollection {
    pub(in crate::engine) fn bytes(&self) -> usize {
        self.answer_bytes + size_of_val(self.payments.as_slice())
    }
}

#[derive(Default)]
pub(in crate::engine) struct Errands {
    pub(in crate::engine) recollection: Recollection,
    pub(in crate::engine) awaited: Option<Question>,
    /// Calls that nothing waits for, each with whether its answer is to be kept.
    pub(in crate::engine) unawaited: Vec<(Question, bool)>,
}

impl Exchange<'_> {
    pub(in crate::engine) fn recall(&self, key: &Key) -> Option<Answer> {
        self.errands
            .borrow()
            .recollection
            .answers
            .iter()
            .find(|(known, _)| known == key)
            .map(|(_, answer)| answer.clone())
    }

    pub(in crate::engine) fn remember(&self, key: Key, answer: &Answer, bytes: usize) {
        if self.recall(&key).is_none() {
            let recollection = &mut self.errands.borrow_mut().recollection;
            recollection.answers.push((key, answer.clone()));
            recollection.answer_bytes += bytes;
        }
    }

    pub(in crate::engine) fn calls_another_service(&self) -> bool {
        let Errands { recollection, awaited, unawaited } = &*self.errands.borrow();
        awaited.is_some() || !recollection.answers.is_empty() || !unawaited.is_empty()
    }

    /// A dry run delays no request, so its question is asked for the sake of later ones.
    pub(in crate::engine) fn await_answer(&self, question: Question) {
        if self.is_dry_run() {
            self.send_later(question, true);
        } else {
            self.errands.borrow_mut().awaited.get_or_insert(question);
        }
    }

    pub(in crate::engine) fn send_later(&self, question: Question, keeps_answer: bool) {
        self.errands.borrow_mut().unawaited.push((question, keeps_answer));
    }

    pub(super) fn arrived_ms(&self) -> u64 {
        *self.errands.borrow_mut().recollection.arrived_ms.get_or_insert_with(|| self.now_ms())
    }
}
