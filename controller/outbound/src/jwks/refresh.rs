//! Keeps every origin's keys fresh in the background, and keeps the last good ones through an outage.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use postern_compiler::model::jwks::{KeyRequest, KeySet, KeyState};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use super::fetch::fetch;
use super::refetch::{Refetcher, RefreshTrigger};
use crate::http::HttpClient;

const MAX_DOUBLINGS: usize = 16;
const FIRST_RETRY: Duration = Duration::from_millis(500);
/// Short, because the origin's routes refuse everyone until it answers.
const LONGEST_RETRY_WITHOUT_KEYS: Duration = Duration::from_secs(4);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

type States = BTreeMap<KeyRequest, KeyState>;

/// Each origin has a task of its own, so a slow issuer delays no other. Dropping this ends them.
pub struct Refresher {
    http: HttpClient,
    states: watch::Sender<States>,
    tasks: JoinSet<()>,
    running: BTreeMap<KeyRequest, (u32, AbortHandle, Arc<RefreshTrigger>)>,
    pub refetcher: Refetcher,
}

impl Refresher {
    pub fn new(http: HttpClient) -> Self {
        Self {
            http,
            states: watch::Sender::default(),
            tasks: JoinSet::new(),
            running: BTreeMap::new(),
            refetcher: Refetcher::default(),
        }
    }

    pub fn subscribe(&self) -> watch::Receiver<States> {
        self.states.subscribe()
    }

    pub fn states(&self) -> States {
        self.states.borrow().clone()
    }

    /// Follows these origins, each with its refresh period in seconds, and no others.
    pub fn track(&mut self, wanted: &BTreeMap<KeyRequest, u32>) {
        for (_, (_, task, _)) in
            self.running.extract_if(.., |origin, (period, ..)| wanted.get(origin) != Some(period))
        {
            task.abort();
        }
        while self.tasks.try_join_next().is_some() {}
        self.states.send_if_modified(|states| {
            states.retain(|origin, _| wanted.contains_key(origin));
            false
        });
        for (origin, period) in wanted {
            if !self.running.contains_key(origin) {
                let trigger = Arc::<RefreshTrigger>::default();
                let task = keep_fresh(
                    trigger.clone(),
                    self.http.clone(),
                    origin.clone(),
                    Duration::from_secs((*period).into()),
                    self.states.clone(),
                );
                self.running.insert(origin.clone(), (*period, self.tasks.spawn(task), trigger));
            }
        }
        // Of two requests for one origin, the later may reach more.
        self.refetcher.set_triggers(
            self.running
                .iter()
                .map(|(request, (.., trigger))| (request.origin.digest(), trigger.clone()))
                .collect(),
        );
    }

    /// Waits until each origin has been tried once.
    pub async fn first_results(&self) -> States {
        self.subscribe()
            .wait_for(|states| self.running.keys().all(|origin| states.contains_key(origin)))
            .await
            .ok();
        self.states()
    }
}

async fn keep_fresh(
    trigger: Arc<RefreshTrigger>,
    http: HttpClient,
    origin: KeyRequest,
    period: Duration,
    states: watch::Sender<States>,
) {
    let mut failures = 0;
    loop {
        let result = fetch(&http, &origin).await.map_err(|error| error.to_string());
        trigger.fetched.send_replace(result.as_ref().map(|set| set.keys.clone()).unwrap_or_default());
        failures = if result.is_ok() { 0 } else { failures + 1 };
        let previous = states.borrow().get(&origin).cloned().unwrap_or_default();
        let state = after_fetch(previous, result, jiff::Timestamp::now().as_second().unsigned_abs());
        let delay = if failures == 0 { period } else { retry_delay(failures, !state.set.keys.is_empty()) };
        states.send_if_modified(|states| states.insert(origin.clone(), state.clone()) != Some(state));
        tokio::time::timeout(delay, trigger.requested.notified()).await.ok();
    }
}

fn after_fetch(previous: KeyState, result: Result<KeySet, String>, now_seconds: u64) -> KeyState {
    match result {
        Ok(set) => KeyState { set, failure: None, failing_since: None },
        Err(failure) => {
            let failing_since = previous.failing_since.or(Some(now_seconds));
            KeyState { set: previous.set, failure: Some(failure), failing_since }
        }
    }
}

fn retry_delay(failures: u32, has_keys: bool) -> Duration {
    let longest = if has_keys { LONGEST_RETRY } else { LONGEST_RETRY_WITHOUT_KEYS };
    let backoff = ExponentialBuilder::new()
        .with_min_delay(FIRST_RETRY)
        .with_max_delay(longest)
        .with_max_times(MAX_DOUBLINGS);
    backoff.build().nth(failures as usize - 1).unwrap_or(longest)
}

#[cfg(test)]
mod tests {
    use postern_shared::config::Jwk;

    use super::*;

    #[test]
    fn retries_back_off_and_stay_quick_while_there_are_no_keys() {
        let delays =
            |has_keys| [1, 2, 3, 5, 9, 1000].map(|failures| retry_delay(failures, has_keys).as_millis());
        assert_eq!(delays(true), [500, 1000, 2000, 8000, 60_000, 60_000]);
        assert_eq!(delays(false), [500, 1000, 2000, 4000, 4000, 4000]);
    }

    #[test]
    fn staleness_counts_from_the_first_failure_and_ends_with_a_success() {
        let set = KeySet { keys: vec![Jwk::default()], ..KeySet::default() };
        let fresh = after_fetch(KeyState::default(), Ok(set.clone()), 10);
        let failing = after_fetch(after_fetch(fresh.clone(), Err("down".into()), 20), Err("down".into()), 30);
        assert_eq!((&failing.set, failing.failing_since), (&set, Some(20)));
        assert_eq!(after_fetch(failing, Ok(set), 40), fresh);
    }
}
