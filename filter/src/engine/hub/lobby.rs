//! One worker's requests that are waiting for the hub.

use std::collections::{HashSet, VecDeque};

use super::{Awaited, Call, Standing, Wait, checks};
use crate::engine::{Engine, Host};

/// Longer than a call may take, and than the call before it.
const PATIENCE_MS: u64 = 2_500;
const MAX_WAITING: usize = 10_000;

/// `T` is however the caller knows a request.
pub struct Lobby<T> {
    /// In order of arrival, each with when that was.
    waiting: VecDeque<(T, Wait, u64)>,
}

impl<T> Default for Lobby<T> {
    fn default() -> Self {
        Self { waiting: VecDeque::new() }
    }
}

impl<T> Lobby<T> {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.waiting.len() < MAX_WAITING
    }

    pub fn enter(&mut self, request: T, wait: Wait, now_ms: u64) {
        self.waiting.push_back((request, wait, now_ms));
    }

    /// For requests whose clients have gone.
    pub fn remove(&mut self, is_gone: impl Fn(&T) -> bool) {
        self.waiting.retain(|(request, ..)| !is_gone(request));
    }

    /// Has `decide_again` take each request whose wait is over, and returns the calls to make now. It is
    /// told whether the request may wait once more, and returns that wait if it does.
    ///
    /// Call this often while [`Self::is_empty`] is false or [`Engine::has_hub_work`] is true, now and then
    /// otherwise, and after each reply.
    #[must_use]
    pub fn advance(
        &mut self,
        engine: &Engine,
        host: &dyn Host,
        mut decide_again: impl FnMut(&T, bool) -> Option<Wait>,
    ) -> Vec<Call> {
        self.advance_with_waits(engine, host, |request, _, may_wait| decide_again(request, may_wait))
    }

    /// As [`Self::advance`], but also hands over the wait, which [`Engine::decide_again`] needs for outside checks.
    #[must_use]
    pub fn advance_with_waits(
        &mut self,
        engine: &Engine,
        host: &dyn Host,
        mut decide_again: impl FnMut(&T, &Wait, bool) -> Option<Wait>,
    ) -> Vec<Call> {
        let Some(hub) = &engine.hub else { return Vec::new() };
        let now_ms = host.now_ms();
        // Many requests wait for one bucket, which need not be read for each.
        let mut unleased = HashSet::new();
        self.waiting.retain_mut(|(request, wait, since_ms)| {
            let of_check = if let Awaited::Answer(question) = &wait.awaited {
                question.check.timeout_ms + checks::SLACK_MS
            } else {
                0
            };
            let may_wait = now_ms.abs_diff(*since_ms) < PATIENCE_MS + of_check;
            let goes_on = match &wait.awaited {
                Awaited::Keys(set) => engine.auth.may_refetch(*set, now_ms).is_some(),
                Awaited::Answer(question) => engine.auth.outside().answer(&question.key, now_ms).is_none(),
                Awaited::Pod(address) => engine.pods.is_worth_asking_about(*address, now_ms),
                Awaited::Leases(wants) => wants.iter().any(|want| {
                    let key = (want.bucket.id, want.bucket.cost);
                    unleased.contains(&key)
                        || (matches!(hub.standing(host, &want.bucket, now_ms), Standing::Unknown)
                            && unleased.insert(key))
                }),
            };
            if goes_on && may_wait {
                return true;
            }
            let Some(next) = decide_again(request, wait, may_wait) else { return false };
            // Each answer is a step forward, and a policy has only so many checks.
            if next.recollection.answers.len() > wait.recollection.answers.len() {
                *since_ms = now_ms;
            }
            *wait = next;
            true
        });
        hub.calls(engine, host, self.waiting.iter().map(|(_, wait, _)| wait), now_ms)
    }
}
