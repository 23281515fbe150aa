//! Accounts in the hub's own memory.

mod usage;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::future::ready;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use anyhow::Result;
use futures::future::BoxFuture;
use postern_shared::hub::seats::{PARTS, Poll, SeatGrant, Seats};
use postern_shared::hub::{LIVE_MS, QuotaBucket, Sync};

use crate::store::{
    Counter, MAX_REPLICAS, Note, QuotaStore, Report, Settlement, account_name, keep_most_used, label_has,
};

/// For each Gateway, so that one's flood of keys cannot push out another's.
const MAX_ACCOUNTS: usize = 250_000;
const SWEEP_PERIOD_MS: u64 = 10_000;

pub(super) struct Memory {
    gateways: Mutex<HashMap<String, GatewayState>>,
    /// The clock never steps, and yet names windows differently after a restart.
    started: (Instant, u64),
}

#[derive(Default)]
struct GatewayState {
    accounts: HashMap<Box<str>, Entry>,
    seats: [Seats; PARTS],
    replicas: HashMap<String, Replica>,
    /// Each has a value, and its end.
    notes: HashMap<String, (String, u64)>,
    usage: usage::GatewayUsage,
    swept_ms: u64,
}

struct Replica {
    revision: String,
    reported_ms: u64,
}

#[derive(Default)]
struct Entry {
    account: QuotaBucket,
    limit: u64,
    owner: u64,
    label: Box<str>,
}

impl Entry {
    fn utilization(&self) -> u64 {
        self.account.leased.saturating_mul(1000) / self.limit.max(1)
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            gateways: Mutex::default(),
            started: (Instant::now(), jiff::Timestamp::now().as_millisecond().unsigned_abs()),
        }
    }
}

impl GatewayState {
    /// Drops what has expired, and if more than `capacity` are left, a tenth: the emptiest of whoever has the most.
    /// Returns how many live accounts that was.
    fn make_room(&mut self, now_ms: u64, capacity: usize) -> u64 {
        // With no margin, each new account of a full book would cost a sweep.
        if self.accounts.len() <= capacity + capacity / 100 && now_ms < self.swept_ms + SWEEP_PERIOD_MS {
            return 0;
        }
        self.swept_ms = now_ms;
        self.accounts.retain(|_, entry| entry.account.ends_ms > now_ms);
        if self.accounts.len() <= capacity {
            return 0;
        }
        let excess = self.accounts.len() - capacity / 10 * 9;
        let mut by_owner: HashMap<u64, Vec<(u64, &str)>> = HashMap::new();
        for (id, entry) in &self.accounts {
            by_owner.entry(entry.owner).or_default().push((entry.utilization(), id));
        }
        // An account's rank is how many of its owner's are fuller.
        let ranked = by_owner.into_values().flat_map(|mut accounts| {
            accounts.sort_unstable_by_key(|(utilization, _)| Reverse(*utilization));
            accounts.into_iter().enumerate().map(|(rank, (_, id))| (Reverse(rank), id))
        });
        let mut ranked: Vec<_> = ranked.collect();
        let doomed: Vec<Box<str>> =
            ranked.select_nth_unstable(excess).0.iter().map(|(_, id)| (*id).into()).collect();
        for id in doomed.iter() {
            self.accounts.remove(id);
        }
        doomed.len() as u64
    }
}

impl Memory {
    fn with<T>(&self, gateway: &str, act: impl FnOnce(&mut GatewayState, u64) -> T) -> T {
        let mut gateways = self.gateways.lock().unwrap_or_else(PoisonError::into_inner);
        act(
            gateways.entry(gateway.to_owned()).or_default(),
            self.started.1 + self.started.0.elapsed().as_millis() as u64,
        )
    }
}

impl QuotaStore for Memory {
    fn is_shared(&self) -> bool {
        false
    }

    fn is_sharded(&self) -> bool {
        false
    }

    fn probe(&self) -> BoxFuture<'_, Vec<Result<()>>> {
        Box::pin(ready(vec![Ok(())]))
    }

    fn settle<'a>(&'a self, sync: &'a Sync) -> BoxFuture<'a, Settlement> {
        let result = self.with(&sync.gateway, |gateway_state, now_ms| {
            let evicted = gateway_state.make_room(now_ms, MAX_ACCOUNTS);
            let settle = |ask| {
                let entry = gateway_state.accounts.entry(account_name(ask).into()).or_default();
                (entry.limit, entry.owner) = (ask.limit, ask.owner);
                if !ask.label.is_empty() {
                    entry.label = ask.label.as_str().into();
                }
                entry.account.settle_among(
                    &mut gateway_state.seats[ask.part()],
                    &sync.replica,
                    sync.sequence,
                    ask,
                    now_ms,
                )
            };
            Settlement { grants: sync.asks.iter().map(settle).map(Ok).collect(), evicted }
        });
        Box::pin(ready(result))
    }

    fn poll_seats<'a>(&'a self, sync: &'a Sync, poll: &'a Poll) -> BoxFuture<'a, Vec<Result<SeatGrant>>> {
        Box::pin(ready(self.with(&sync.gateway, |gateway_state, now_ms| {
            let parts = gateway_state.seats.iter_mut().enumerate();
            parts
                .map(|(part, seats)| Ok(seats.poll(&sync.replica, sync.sequence, poll, part, now_ms)))
                .collect()
        })))
    }

    fn revisions<'a>(
        &'a self,
        gateway: &'a str,
        report: Option<Report<'a>>,
    ) -> BoxFuture<'a, Result<Vec<String>>> {
        let result = self.with(gateway, |gateway_state, now_ms| {
            gateway_state.replicas.retain(|_, replica| now_ms < replica.reported_ms + LIVE_MS);
            if let Some(Report { replica, revision }) =
                report.filter(|_| gateway_state.replicas.len() < MAX_REPLICAS)
            {
                gateway_state.replicas.insert(
                    replica.to_owned(),
                    Replica { revision: revision.to_owned(), reported_ms: now_ms },
                );
            }
            gateway_state.replicas.values().map(|replica| replica.revision.clone()).collect()
        });
        Box::pin(ready(Ok(result)))
    }

    fn most_used<'a>(
        &'a self,
        gateway: &'a str,
        count: usize,
        search: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Counter>>> {
        let mut counters = self.with(gateway, |gateway_state, now_ms| {
            let live = gateway_state
                .accounts
                .iter()
                .filter(|(_, entry)| entry.account.ends_ms > now_ms && label_has(&entry.label, search));
            let counters = live.map(|(id, Entry { account, limit, label, .. })| Counter {
                id: id.to_string(),
                label: label.to_string(),
                limit: *limit,
                used: account.leased,
                reset_ms: account.ends_ms - now_ms,
                refused: 0,
            });
            counters.collect()
        });
        keep_most_used(&mut counters, count);
        Box::pin(ready(Ok(counters)))
    }

    fn share<'a>(&'a self, note: &'a Note) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(ready(Ok(self.with(&note.gateway, |GatewayState { notes, .. }, now_ms| {
            notes.retain(|_, (_, ends_ms)| now_ms < *ends_ms);
            if let Some((value, _)) = notes.get(&note.name).filter(|_| note.is_a_claim) {
                return Some(value.clone());
            }
            notes.insert(note.name.clone(), (note.value.clone(), now_ms + note.lasts.as_millis() as u64));
            None
        }))))
    }

    fn reset<'a>(&'a self, gateway: &'a str, id: &'a str) -> BoxFuture<'a, Result<bool>> {
        let result = self.with(gateway, |gateway_state, _| gateway_state.accounts.remove(id).is_some());
        Box::pin(ready(Ok(result)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_book_forgets_nothing_until_it_is_over_full_and_then_the_emptiest_tenth() {
        let entry = |leased| Entry {
            account: QuotaBucket { ends_ms: u64::MAX, leased, ..QuotaBucket::default() },
            limit: 10,
            ..Entry::default()
        };
        let accounts = (0..100).map(|number| {
            (
                number.to_string().into(),
                entry([1, 2, 10][usize::from(number >= 4) + usize::from(number >= 50)]),
            )
        });
        let mut gateway_state = GatewayState { accounts: accounts.collect(), ..GatewayState::default() };
        assert_eq!(gateway_state.make_room(SWEEP_PERIOD_MS, 100), 0);
        gateway_state.accounts.insert("another".into(), entry(1));
        assert_eq!(gateway_state.make_room(2 * SWEEP_PERIOD_MS, 100), 11);
        let count =
            |leased| gateway_state.accounts.values().filter(|entry| entry.account.leased == leased).count();
        assert_eq!([count(1), count(2), count(10)], [0, 40, 50]);
    }

    #[test]
    fn a_tenants_flood_of_full_accounts_costs_another_none_of_its_empty_ones() {
        let accounts = (0..110).map(|number| {
            let (owner, leased) = if number < 30 { (1, 1) } else { (2, 10) };
            let account = QuotaBucket { ends_ms: u64::MAX, leased, ..QuotaBucket::default() };
            (number.to_string().into(), Entry { account, limit: 10, owner, ..Entry::default() })
        });
        let mut gateway_state = GatewayState { accounts: accounts.collect(), ..GatewayState::default() };
        gateway_state.make_room(0, 100);
        assert_eq!(
            [1, 2].map(|owner| gateway_state.accounts.values().filter(|entry| entry.owner == owner).count()),
            [30, 60]
        );
    }
}
