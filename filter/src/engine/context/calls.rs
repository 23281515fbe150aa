//! What one request has asked of other services, before and after it was paused.

use super::RequestContext;
use crate::engine::wait::{Answer, BackgroundCheck, CheckKey, PendingCheck};

impl RequestContext<'_> {
    pub(in crate::engine) fn recall(&self, key: &CheckKey) -> Option<Answer> {
        let resume_state = self.resume_state.borrow();
        let (_, answer) = resume_state.answers.iter().find(|(known, _)| known == key)?;
        Some(answer.clone())
    }

    pub(in crate::engine) fn remember(&self, key: CheckKey, answer: &Answer, bytes: usize) {
        if self.recall(&key).is_none() {
            let mut resume_state = self.resume_state.borrow_mut();
            resume_state.answers.push((key, answer.clone()));
            resume_state.answer_bytes += bytes;
        }
    }

    /// Says whether the request has used a service's answer, or will cause a call that it does not wait for.
    pub(in crate::engine) fn uses_another_service(&self) -> bool {
        !self.resume_state.borrow().answers.is_empty() || !self.background_checks.borrow().is_empty()
    }

    pub(in crate::engine) fn send_later(&self, pending_check: PendingCheck, keeps_answer: bool) {
        self.background_checks.borrow_mut().push(BackgroundCheck { pending_check, keeps_answer });
    }

    pub(in crate::engine) fn take_background_checks(&self) -> Vec<BackgroundCheck> {
        self.background_checks.take()
    }

    pub(in crate::engine) fn arrived_ms(&self) -> u64 {
        *self.resume_state.borrow_mut().arrived_ms.get_or_insert_with(|| self.now_ms())
    }
}
