//! Usage and recent refusals in the hub's own memory.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::future::ready;

use anyhow::Result;
use futures::future::BoxFuture;
use postern_shared::hub::usage::{Refusal, Report, Totals};

use super::{Memory, SWEEP_PERIOD_MS};
use crate::usage::{
    KEPT_DAYS, MODEL_ROWS_OF_A_SUBJECT, REFUSAL_SECONDS, REFUSALS_OF_A_ROUTE, REFUSING_ROUTES, Row, Tally,
    UsageStore, WORKER_SECONDS, today,
};

/// Past this, a tenant's oldest day is forgotten. If there is only one, its further subjects count as one.
const ROWS_OF_A_TENANT: usize = 100_000;
const MAX_FULL_BUCKETS: usize = 100_000;

#[derive(Default)]
pub(super) struct GatewayUsage {
    /// By tenant, and then by day.
    days: HashMap<u64, BTreeMap<u64, Day>>,
    /// Each worker's last sequence number, and when that came.
    workers: HashMap<String, (u64, u64)>,
    /// By route, the latest first.
    refusals: HashMap<String, VecDeque<Refusal>>,
    /// How many requests each has refused, and when it has room again.
    full_buckets: HashMap<String, (u64, u64)>,
    swept_ms: u64,
}

#[derive(Default)]
struct Day {
    rows: HashMap<Box<str>, Totals>,
    /// How many of each subject's rows name a model.
    model_rows: HashMap<Box<str>, u64>,
}

fn add_row(days: &mut BTreeMap<u64, Day>, number: u64, mut row: Row<'_>, totals: Totals, capacity: usize) {
    let is_full =
        |days: &BTreeMap<u64, Day>| days.values().map(|day| day.rows.len()).sum::<usize>() >= capacity;
    if days.get(&number).is_none_or(|day| !day.rows.contains_key(row.name().as_str())) {
        while is_full(days) && days.first_key_value().is_some_and(|(first, _)| *first < number) {
            days.pop_first();
        }
        if is_full(days) {
            row = row.among_other_subjects();
        } else if !row.model.is_empty() {
            let count = days.entry(number).or_default().model_rows.entry(row.subject.into()).or_default();
            *count += 1;
            if *count > MODEL_ROWS_OF_A_SUBJECT {
                row = row.among_other_models();
            }
        }
    }
    let sums = days.entry(number).or_default().rows.entry(row.name().into()).or_default();
    for (sum, more) in sums.iter_mut().zip(totals) {
        *sum = sum.saturating_add(more);
    }
}

impl GatewayUsage {
    fn sweep(&mut self, now_ms: u64) {
        if now_ms < self.swept_ms + SWEEP_PERIOD_MS {
            return;
        }
        self.swept_ms = now_ms;
        self.workers.retain(|_, (_, seen_ms)| now_ms < *seen_ms + WORKER_SECONDS * 1000);
        self.full_buckets.retain(|_, (_, ends_ms)| now_ms < *ends_ms);
        self.refusals.retain(|_, list| {
            list.front().is_some_and(|last| now_ms < last.time_ms + REFUSAL_SECONDS * 1000)
        });
        for days in self.days.values_mut() {
            days.retain(|day, _| today() < day + KEPT_DAYS);
        }
    }

    fn record(&mut self, report: &Report, now_ms: u64) -> bool {
        self.sweep(now_ms);
        let last = self.workers.entry(report.worker.clone()).or_default();
        if report.sequence <= last.0 {
            return false;
        }
        *last = (report.sequence, now_ms);
        for (key, totals) in &report.rows {
            if let Some(day) = key.day {
                add_row(
                    self.days.entry(key.owner).or_default(),
                    day,
                    Row::of(key),
                    *totals,
                    ROWS_OF_A_TENANT,
                );
            }
        }
        for refusal in &report.refusals {
            let list = self.refusals.entry(refusal.route.clone()).or_default();
            list.push_front(refusal.clone());
            list.truncate(REFUSALS_OF_A_ROUTE);
        }
        for (bucket, (count, seconds)) in &report.buckets {
            if self.full_buckets.len() < MAX_FULL_BUCKETS || self.full_buckets.contains_key(bucket) {
                let total = self.refused_by(bucket, now_ms) + count;
                self.full_buckets.insert(bucket.clone(), (total, now_ms + seconds * 1000));
            }
        }
        true
    }

    fn refused_by(&self, bucket: &str, now_ms: u64) -> u64 {
        self.full_buckets.get(bucket).filter(|(_, ends_ms)| now_ms < *ends_ms).map_or(0, |(count, _)| *count)
    }
}

impl UsageStore for Memory {
    fn record<'a>(&'a self, report: &'a Report) -> BoxFuture<'a, Result<bool>> {
        Box::pin(ready(Ok(self.with(&report.gateway, |state, now_ms| state.usage.record(report, now_ms)))))
    }

    fn read_usage<'a>(&'a self, tally: &'a mut Tally<'_>) -> BoxFuture<'a, Result<()>> {
        let query = tally.query;
        // The lock is given up between days, so that leases do not wait for a whole month's rows.
        for number in query.days.clone() {
            self.with(&query.gateway, |state, _| {
                for (name, totals) in
                    state.usage.days.values().filter_map(|days| days.get(&number)).flat_map(|day| &day.rows)
                {
                    tally.add(number, name, *totals);
                }
            });
        }
        Box::pin(ready(Ok(())))
    }

    fn refusals<'a>(&'a self, gateway: &'a str) -> BoxFuture<'a, Result<Vec<Refusal>>> {
        Box::pin(ready(Ok(self.with(gateway, |state, _| {
            let mut lists = Vec::from_iter(state.usage.refusals.values());
            lists.sort_by_key(|list| list.front().map(|last| last.time_ms));
            lists.into_iter().rev().take(REFUSING_ROUTES).flatten().cloned().collect()
        }))))
    }

    fn refused_by<'a>(&'a self, gateway: &'a str, buckets: &'a [&'a str]) -> BoxFuture<'a, Result<Vec<u64>>> {
        Box::pin(ready(Ok(self.with(gateway, |state, now_ms| {
            buckets.iter().map(|bucket| state.usage.refused_by(bucket, now_ms)).collect()
        }))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(subject: &str) -> Row<'_> {
        Row { route: "a/b", subject, plan: "", model: "", outcome: "allowed" }
    }

    #[test]
    fn a_full_tenant_forgets_its_oldest_day_and_then_counts_further_subjects_as_one() {
        let mut days = BTreeMap::new();
        for (day, subject) in [(1, "old"), (2, "a"), (2, "b"), (2, "c"), (2, "d"), (2, "a")] {
            add_row(&mut days, day, row(subject), [1, 0, 0], 2);
        }

        assert_eq!(Vec::from_iter(days.keys()), [&2]);
        let count = |subject| days[&2].rows[row(subject).name().as_str()][0];
        assert_eq!(["a", "b", "(others)"].map(count), [2, 1, 2]);
    }
}
