//! Fetches an issuer's keys out of turn, when a token names a key that the config lacks.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use postern_shared::config::{Jwk, SigningKeySet};
use postern_shared::hub::REFETCH_COOLDOWN_MS;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

/// The way to the task that keeps one origin fresh.
#[derive(Default)]
pub(super) struct RefreshTrigger {
    pub(super) requested: Notify,
    /// The keys of the latest fetch; empty if that failed, so that a stale key is never handed out.
    pub(super) fetched: watch::Sender<Vec<Jwk>>,
    /// When a fetch was last requested, and a receiver that has seen every fetch before that.
    last_request: Mutex<Option<(Instant, watch::Receiver<Vec<Jwk>>)>>,
}

#[derive(Clone, Default)]
pub struct Refetcher(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    /// By the origin's digest.
    triggers: HashMap<String, Arc<RefreshTrigger>>,
    /// A Gateway, and an origin whose keys its config has.
    offered: HashSet<(String, String)>,
}

impl Refetcher {
    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_triggers(&self, triggers: HashMap<String, Arc<RefreshTrigger>>) {
        self.lock().triggers = triggers;
    }

    /// A Gateway may ask only about the key sets that it has.
    pub fn register<'a>(&self, configs: impl IntoIterator<Item = (String, &'a Vec<SigningKeySet>)>) {
        let offered = configs.into_iter().flat_map(|(gateway, sets)| {
            sets.iter()
                .filter(|set| !set.keys.is_empty())
                .filter_map(move |set| Some((gateway.clone(), set.origin.clone()?)))
        });
        self.lock().offered = offered.collect();
    }

    /// All who ask within one cooldown share one fetch.
    pub async fn refetch(&self, gateway: &str, origin: &str) -> Vec<Jwk> {
        let trigger = {
            let known = self.lock();
            known
                .triggers
                .get(origin)
                .filter(|_| known.offered.contains(&(gateway.to_owned(), origin.to_owned())))
                .cloned()
        };
        let Some(trigger) = trigger else { return Vec::new() };
        let mut result = {
            let mut last_request = trigger.last_request.lock().unwrap_or_else(PoisonError::into_inner);
            last_request.take_if(|(time, _)| time.elapsed() >= Duration::from_millis(REFETCH_COOLDOWN_MS));
            let ring = || {
                let receiver = trigger.fetched.subscribe();
                trigger.requested.notify_one();
                (Instant::now(), receiver)
            };
            last_request.get_or_insert_with(ring).1.clone()
        };
        result.changed().await.ok();
        result.borrow().clone()
    }
}
