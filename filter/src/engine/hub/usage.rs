//! Adds up what a worker's requests have used, and reports it to the hub in batches.

use std::collections::HashMap;

use postern_shared::hub::usage::{Key, OTHER_SUBJECTS, PERIOD_MS, REPORT_PATH, Refusal, Report, Totals};
use postern_wire::ToJson;

use super::HubClient;
use super::calls::{Call, Purpose};
use crate::engine::host::Host;

const TIMEOUT_MS: u64 = 4_000;
const DAY_MS: u64 = 86_400_000;
/// While the hub is away, a tenant's rows may take this much. Its further subjects are then counted as one.
const TENANT_BYTES: usize = 4 << 20;
const ALL_BYTES: usize = 16 << 20;
/// As JSON this is under what the hub takes, even if each byte needs an escape.
const BATCH_BYTES: usize = 160 << 10;
const ROW_BYTES: usize = 160;
const MAX_REFUSALS: usize = 32;
/// So that one route's flood leaves room for others' refusals.
const MAX_REFUSALS_OF_A_ROUTE: usize = 8;
const MAX_BUCKETS: usize = 256;

/// What the hub has not taken yet. It outlives a config.
#[derive(Default)]
pub(super) struct Ledger {
    rows: HashMap<Key, Totals>,
    /// What the rows take, for each tenant.
    bytes: Vec<(u64, usize)>,
    /// The next report, less its rows.
    next: Report,
    /// The report that the hub has not confirmed, which is sent again as it is.
    unconfirmed: Option<Vec<u8>>,
    due_ms: u64,
    /// As of the last tick, which spares each request a look at the clock.
    now_ms: u64,
}

fn bytes(key: &Key) -> usize {
    let texts = [&key.route, &key.subject, &key.plan, &key.model, &key.rule];
    let labels = key.labels.iter().map(|(name, value)| 8 + name.len() + value.len());
    ROW_BYTES + texts.into_iter().map(String::len).chain(labels).sum::<usize>()
}

impl Ledger {
    fn bytes_of(&mut self, owner: u64) -> Option<&mut usize> {
        if self.bytes.iter().all(|(known, _)| *known != owner) {
            self.bytes.push((owner, 0));
        }
        self.bytes.iter_mut().find(|(known, _)| *known == owner).map(|(_, bytes)| bytes)
    }

    fn add(&mut self, mut key: Key, totals: Totals) {
        if !self.rows.contains_key(&key) {
            let all: usize = self.bytes.iter().map(|(_, bytes)| bytes).sum();
            let used = self.bytes_of(key.owner).map_or(0, |used| *used);
            // A client chooses these, and its flood of them must not cost other subjects their names.
            if used > TENANT_BYTES / 2 && !(key.model.is_empty() && key.labels.is_empty()) {
                key.labels.clear();
                key.model = if key.model.is_empty() { "" } else { OTHER_SUBJECTS }.to_owned();
            }
            if (all > ALL_BYTES || used > TENANT_BYTES) && !self.rows.contains_key(&key) {
                let Key { day, owner, route, outcome, .. } = key;
                key =
                    Key { day, owner, route, outcome, subject: OTHER_SUBJECTS.to_owned(), ..Key::default() };
            }
            if !self.rows.contains_key(&key)
                && let Some(used) = self.bytes_of(key.owner)
            {
                *used += bytes(&key);
            }
        }
        for (sum, more) in self.rows.entry(key).or_default().iter_mut().zip(totals) {
            *sum = sum.saturating_add(more);
        }
    }

    fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.next.refusals.is_empty() && self.next.buckets.is_empty()
    }

    fn take_report(&mut self, gateway: &str, host: &dyn Host) -> Report {
        if self.next.worker.is_empty() {
            self.next.worker = hex::encode(host.random());
        }
        self.next.sequence += 1;
        let next =
            Report { worker: self.next.worker.clone(), sequence: self.next.sequence, ..Report::default() };
        let mut report = Report { gateway: gateway.to_owned(), ..std::mem::replace(&mut self.next, next) };
        let mut taken = 0;
        for row in self.rows.extract_if(|_, _| true) {
            taken += bytes(&row.0);
            report.rows.push(row);
            if taken > BATCH_BYTES {
                break;
            }
        }
        for (key, _) in &report.rows {
            if let Some(used) = self.bytes_of(key.owner) {
                *used = used.saturating_sub(bytes(key));
            }
        }
        report
    }
}

impl HubClient {
    /// Days since 1970.
    pub(in crate::engine) fn today(&self, host: &dyn Host) -> u64 {
        match self.ledger.borrow().now_ms {
            0 => host.now_ms() / DAY_MS,
            now_ms => now_ms / DAY_MS,
        }
    }

    pub(in crate::engine) fn count_usage(&self, key: Key, totals: Totals) {
        self.ledger.borrow_mut().add(key, totals);
    }

    pub(in crate::engine) fn sample_refusal(&self, refusal: Refusal) {
        let refusals = &mut self.ledger.borrow_mut().next.refusals;
        let of_route = refusals.iter().filter(|known| known.route == refusal.route).count();
        if refusals.len() < MAX_REFUSALS && of_route < MAX_REFUSALS_OF_A_ROUTE {
            refusals.push(refusal);
        }
    }

    pub(in crate::engine) fn count_full_bucket(&self, bucket: &str, reset_seconds: u64) {
        let buckets = &mut self.ledger.borrow_mut().next.buckets;
        if let Some((_, counted)) = buckets.iter_mut().find(|(known, _)| known == bucket) {
            *counted = (counted.0 + 1, reset_seconds);
        } else if buckets.len() < MAX_BUCKETS {
            buckets.push((bucket.to_owned(), (1, reset_seconds)));
        }
    }

    /// A report whose config has gone gets no reply, so it is sent again when its time is up.
    pub(super) fn usage_call(&self, host: &dyn Host, now_ms: u64) -> Option<Call> {
        let ledger = &mut *self.ledger.borrow_mut();
        ledger.now_ms = now_ms;
        if ledger.unconfirmed.is_none() && ledger.is_empty() {
            ledger.due_ms = now_ms + PERIOD_MS;
        }
        // The clock may step back.
        if (1..=TIMEOUT_MS + PERIOD_MS).contains(&ledger.due_ms.saturating_sub(now_ms)) {
            return None;
        }
        if ledger.unconfirmed.is_none() {
            ledger.unconfirmed = ledger.take_report(&self.gateway, host).to_json().ok();
        }
        ledger.due_ms = now_ms + TIMEOUT_MS + PERIOD_MS;
        let purpose = Purpose::Usage { sequence: ledger.next.sequence };
        Some(Call::new(REPORT_PATH, Ok(ledger.unconfirmed.clone()?), TIMEOUT_MS, purpose, now_ms))
    }

    pub(super) fn usage_replied(&self, call: &Call, sequence: u64, is_taken: bool) {
        let ledger = &mut *self.ledger.borrow_mut();
        if sequence == ledger.next.sequence {
            let has_backlog = is_taken && call.body.len() > BATCH_BYTES / 2;
            ledger.due_ms = call.sent_ms + if has_backlog { 0 } else { PERIOD_MS };
            ledger.unconfirmed.take_if(|_| is_taken);
        }
    }
}
