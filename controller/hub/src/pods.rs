//! Serves the table of pods' addresses, and each change as it happens.

use std::time::{Duration, Instant};

use postern_compiler::pods::PodTable;
use postern_shared::hub::{PODS_HOLD_MS, PodsReply, PodsRequest};
use tokio::sync::watch;
use tokio::time::timeout;

/// A pod can call before the watch has told of it, and a worker can have heard from a hub that is further on.
const CATCH_UP: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Default)]
pub enum Freshness {
    /// There is no table, or its watch has failed. Workers keep theirs, which may be newer.
    #[default]
    Unknown,
    AsOf(Instant),
    /// It comes from files.
    Always,
}

#[derive(Clone, Default)]
pub struct Pods(watch::Sender<(PodTable, Freshness)>);

impl Pods {
    pub fn update(&self, freshness: Option<Freshness>, change: impl FnOnce(&mut PodTable)) {
        self.0.send_if_modified(|(table, current)| {
            let before = table.fingerprint();
            change(table);
            let was_unknown = matches!(current, Freshness::Unknown);
            *current = freshness.unwrap_or(*current);
            was_unknown || table.fingerprint() != before
        });
    }

    pub(super) async fn answer(&self, request: &PodsRequest) -> Option<PodsReply> {
        let (have, mut tables) = (u128::from_str_radix(&request.have, 16).ok(), self.0.subscribe());
        let is_caught_up = |(table, freshness): &(PodTable, Freshness)| {
            !matches!(freshness, Freshness::Unknown)
                && have.is_none_or(|have| table.changes_since(have).is_some())
                && request.ask.iter().all(|address| table.owner(address).is_some())
        };
        timeout(CATCH_UP, tables.wait_for(is_caught_up)).await.ok();
        if request.ask.is_empty() {
            let has_news = |(table, freshness): &(PodTable, Freshness)| {
                matches!(freshness, Freshness::Unknown) || Some(table.fingerprint()) != have
            };
            timeout(Duration::from_millis(PODS_HOLD_MS), tables.wait_for(has_news)).await.ok();
        }
        let (table, freshness) = &*tables.borrow();
        let age_ms = match freshness {
            Freshness::Unknown => return None,
            Freshness::AsOf(time) => time.elapsed().as_millis() as u64,
            Freshness::Always => 0,
        };
        let changes = have.and_then(|have| table.changes_since(have));
        Some(PodsReply {
            fingerprint: format!("{:x}", table.fingerprint()),
            age_ms,
            whole: changes.is_none(),
            owners: changes.unwrap_or_else(|| table.whole()),
            unknown: request.ask.iter().copied().filter(|address| table.owner(address).is_none()).collect(),
        })
    }
}
