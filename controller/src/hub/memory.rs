//! Accounts in the hub's own memory.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use postern_shared::hub::{Account, Grant, LIVE_MS, Sync};

use super::store::{Counter, MAX_REPLICAS, account_name, keep_most_used};

/// For each Gateway, so that one's flood of keys cannot push out another's.
const MAX_ACCOUNTS: usize = 250_000;
const SWEEP_PERIOD_MS: u64 = 10_000;

pub(super) struct Memory {
    gateways: Mutex<HashMap<String, Books>>,
    /// The clock never steps, and yet names windows differently after a restart.
    started: (Instant, u64),
}

#[derive(Default)]
struct Books {
    accounts: HashMap<Box<str>, Entry>,
    /// Each with its revision, and when it reported.
    replicas: HashMap<String, (String, u64)>,
    swept_ms: u64,
}

#[derive(Default)]
struct Entry {
    account: Account,
    limit: u64,
    owner: u64,
    label: Box<str>,
}

impl Entry {
    fn fullness(&self) -> u64 {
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

impl Books {
    /// Drops what has expired, and if that is not enough, a tenth: the emptiest of whoever has the most.
    fn make_room(&mut self, now_ms: u64, capacity: usize) {
        if self.accounts.len() < capacity && now_ms < self.swept_ms + SWEEP_PERIOD_MS {
            return;
        }
        self.swept_ms = now_ms;
        self.accounts.retain(|_, entry| entry.account.ends_ms > now_ms);
        let excess = self.accounts.len().saturating_sub(capacity / 10 * 9);
        if excess == 0 {
            return;
        }
        let mut by_owner: HashMap<u64, Vec<(u64, &str)>> = HashMap::new();
        self.accounts
            .iter()
            .for_each(|(id, entry)| by_owner.entry(entry.owner).or_default().push((entry.fullness(), id)));
        // An account's rank is how many of its owner's are fuller.
        let ranked = by_owner.into_values().flat_map(|mut accounts| {
            accounts.sort_unstable_by_key(|(fullness, _)| Reverse(*fullness));
            accounts.into_iter().enumerate().map(|(rank, (_, id))| (Reverse(rank), id))
        });
        let mut ranked: Vec<_> = ranked.collect();
        let doomed: Vec<Box<str>> =
            ranked.select_nth_unstable(excess).0.iter().map(|(_, id)| (*id).into()).collect();
        doomed.iter().for_each(|id| drop(self.accounts.remove(id)));
    }
}

impl Memory {
    fn with<T>(&self, gateway: &str, act: impl FnOnce(&mut Books, u64) -> T) -> T {
        let mut gateways = self.gateways.lock().unwrap_or_else(PoisonError::into_inner);
        act(
            gateways.entry(gateway.to_owned()).or_default(),
            self.started.1 + self.started.0.elapsed().as_millis() as u64,
        )
    }

    pub(super) fn settle(&self, sync: &Sync) -> Vec<Grant> {
        self.with(&sync.gateway, |books, now_ms| {
            books.make_room(now_ms, MAX_ACCOUNTS);
            let settle = |ask| {
                let entry = books.accounts.entry(account_name(ask).into()).or_default();
                (entry.limit, entry.owner) = (ask.limit, ask.owner);
                if !ask.label.is_empty() {
                    entry.label = ask.label.as_str().into();
                }
                entry.account.settle(&sync.replica, sync.sequence, ask, now_ms)
            };
            sync.asks.iter().map(settle).collect()
        })
    }

    pub(super) fn revisions(&self, gateway: &str, report: Option<(&str, &str)>) -> Vec<String> {
        self.with(gateway, |books, now_ms| {
            books.replicas.retain(|_, (_, at_ms)| now_ms < *at_ms + LIVE_MS);
            if let Some((replica, revision)) = report.filter(|_| books.replicas.len() < MAX_REPLICAS) {
                books.replicas.insert(replica.to_owned(), (revision.to_owned(), now_ms));
            }
            books.replicas.values().map(|(revision, _)| revision.clone()).collect()
        })
    }

    pub(super) fn most_used(&self, gateway: &str, count: usize) -> Vec<Counter> {
        let mut counters = self.with(gateway, |books, now_ms| {
            let live = books.accounts.iter().filter(|(_, entry)| entry.account.ends_ms > now_ms);
            let counters = live.map(|(id, Entry { account, limit, label, .. })| Counter {
                id: id.to_string(),
                label: label.to_string(),
                limit: *limit,
                used: account.leased,
                reset_ms: account.ends_ms - now_ms,
            });
            counters.collect()
        });
        keep_most_used(&mut counters, count);
        counters
    }

    pub(super) fn reset(&self, gateway: &str, id: &str) -> bool {
        self.with(gateway, |books, _| books.accounts.remove(id).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_book_forgets_the_emptiest_accounts_and_no_more_than_a_tenth() {
        let entry = |leased| Entry {
            account: Account { ends_ms: 100, leased, ..Account::default() },
            limit: 10,
            ..Entry::default()
        };
        let accounts = (0..100).map(|number| {
            (
                number.to_string().into(),
                entry([1, 2, 10][usize::from(number >= 4) + usize::from(number >= 50)]),
            )
        });
        let mut books = Books { accounts: accounts.collect(), ..Books::default() };
        books.make_room(0, 100);
        let count = |leased| books.accounts.values().filter(|entry| entry.account.leased == leased).count();
        assert_eq!([count(1), count(2), count(10)], [0, 40, 50]);
    }

    #[test]
    fn a_tenants_flood_of_full_accounts_costs_another_none_of_its_empty_ones() {
        let accounts = (0..100).map(|number| {
            let (owner, leased) = if number < 30 { (1, 1) } else { (2, 10) };
            let account = Account { ends_ms: 100, leased, ..Account::default() };
            (number.to_string().into(), Entry { account, limit: 10, owner, ..Entry::default() })
        });
        let mut books = Books { accounts: accounts.collect(), ..Books::default() };
        books.make_room(0, 100);
        assert_eq!(
            [1, 2].map(|owner| books.accounts.values().filter(|entry| entry.owner == owner).count()),
            [30, 60]
        );
    }
}
