//! Counts allowed requests in the module and reports them in batches, since a host call costs more than a decision.

use std::collections::HashMap;

use postern_shared::config::Index;

use super::stats;
use crate::engine::{Engine, Outcome};

/// Envoy sends its stats on no more often.
const DETAILS_PERIOD_MS: u64 = 5_000;
/// Among thousands of routes a count is seldom in the processor's cache. It waits only once for a batch of them.
const BATCH: usize = 32;

#[derive(Default)]
pub(super) struct StatsBuffer {
    allowed: u32,
    paused: u32,
    /// The rules and plans of the requests that the counts lack.
    uncounted: Vec<(Option<Index>, Option<Index>)>,
    by_rule: Counts,
    by_plan: Counts,
    details_sent_ms: u64,
}

#[derive(Default)]
struct Counts(Vec<u32>);

impl Counts {
    fn add(&mut self, index: Option<Index>) {
        let Some(position) = index.map(|index| index as usize) else { return };
        match self.0.get_mut(position) {
            Some(count) => *count = count.saturating_add(1),
            None => self.extend_to(position),
        }
    }

    #[cold]
    fn extend_to(&mut self, position: usize) {
        self.0.resize(position, 0);
        self.0.push(1);
    }

    /// Empties the counts, and sums them by the names that each index has.
    fn take<'e, N: IntoIterator<Item = &'e str>>(
        &mut self,
        names: impl Fn(Index) -> N,
    ) -> HashMap<&'e str, u32> {
        let mut sums = HashMap::<_, u32>::new();
        for (index, count) in (0..).zip(self.0.drain(..)).filter(|(_, count)| *count > 0) {
            for name in names(index) {
                sums.entry(name).and_modify(|sum| *sum = sum.saturating_add(count)).or_insert(count);
            }
        }
        sums
    }
}

impl StatsBuffer {
    #[inline(always)]
    pub(super) fn add(&mut self, rule: Option<Index>, plan: Option<Index>) {
        self.allowed = self.allowed.saturating_add(1);
        if self.uncounted.len() == self.uncounted.capacity() {
            self.count_batch();
        }
        self.uncounted.push((rule, plan));
    }

    #[cold]
    #[inline(never)]
    fn count_batch(&mut self) {
        for (rule, plan) in self.uncounted.drain(..) {
            self.by_rule.add(rule);
            self.by_plan.add(plan);
        }
        self.uncounted.reserve_exact(BATCH);
    }

    pub(super) fn add_paused(&mut self) {
        self.paused = self.paused.saturating_add(1);
    }

    pub(super) fn send(&mut self, engine: &Engine, now_ms: u64) {
        if self.paused > 0 {
            stats::add("paused_requests", std::mem::take(&mut self.paused));
        }
        if self.allowed > 0 {
            stats::add("requests.allowed", std::mem::take(&mut self.allowed));
        }
        if now_ms.abs_diff(self.details_sent_ms) < DETAILS_PERIOD_MS {
            return;
        }
        self.details_sent_ms = now_ms;
        self.count_batch();
        for (policy, count) in self.by_plan.take(|plan| engine.enforced_policies(plan)) {
            stats::add_for_policy(Outcome::Allowed, policy, count);
        }
        for (tenant, count) in self.by_rule.take(|rule| engine.tenant(rule)) {
            stats::add_named("tenant", Outcome::Allowed, [tenant], count);
        }
    }
}
