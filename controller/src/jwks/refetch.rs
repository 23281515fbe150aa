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
pub(super) struct Bell {
    pub(super) rung: Notify,
    /// The keys of the latest fetch; empty if that failed, so that a stale key is never handed out.
    pub(super) fetched: watch::Sender<Vec<Jwk>>,
    /// When it was last rung, and a receiver that has seen every fetch before that.
    last_rung: Mutex<Option<(Instant, watch::Receiver<Vec<Jwk>>)>>,
}

#[derive(Clone, Default)]
pub(crate) struct Refetcher(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    /// By the origin's digest.
    bells: HashMap<String, Arc<Bell>>,
    /// A Gateway, and an origin whose keys its config has.
    offered: HashSet<(String, String)>,
}

impl Refetcher {
    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_bells(&self, bells: HashMap<String, Arc<Bell>>) {
        self.lock().bells = bells;
    }

    /// A Gateway may ask only about the key sets that it has.
    pub(crate) fn offer<'a>(&self, configs: impl IntoIterator<Item = (String, &'a Vec<SigningKeySet>)>) {
        let offered = configs.into_iter().flat_map(|(gateway, sets)| {
            sets.iter()
                .filter(|set| !set.keys.is_empty())
                .filter_map(move |set| Some((gateway.clone(), set.origin.clone()?)))
        });
        self.lock().offered = offered.collect();
    }

    /// All who ask within one cooldown share one fetch.
    pub(crate) async fn refetch(&self, gateway: &str, origin: &str) -> Vec<Jwk> {
        let bell = {
            let known = self.lock();
            known
                .bells
                .get(origin)
                .filter(|_| known.offered.contains(&(gateway.to_owned(), origin.to_owned())))
                .cloned()
        };
        let Some(bell) = bell else { return Vec::new() };
        let mut result = {
            let mut last_rung = bell.last_rung.lock().unwrap_or_else(PoisonError::into_inner);
            last_rung.take_if(|(time, _)| time.elapsed() >= Duration::from_millis(REFETCH_COOLDOWN_MS));
            let ring = || {
                let receiver = bell.fetched.subscribe();
                bell.rung.notify_one();
                (Instant::now(), receiver)
            };
            last_rung.get_or_insert_with(ring).1.clone()
        };
        result.changed().await.ok();
        result.borrow().clone()
    }
}
