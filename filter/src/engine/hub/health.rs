//! What all workers of a replica know of the hub, in one shared key.

use postern_shared::hub::REPORT_PERIOD_MS;

use super::lease::is_soon;
use crate::engine::host::Host;
use crate::engine::shards::MAX_ATTEMPTS;

/// How often a hub that is down is tried.
const PROBE_PERIOD_MS: u64 = 500;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct HubHealth {
    pub(super) is_down: bool,
    /// As of the last report; 0 before any.
    pub(super) replicas: u64,
    pub(super) sequence: u64,
    next_report_ms: u64,
    /// Of the newest config that a worker has, and when it got it.
    revision: u64,
    loaded_ms: u64,
}

impl HubHealth {
    fn decode(value: &[u8]) -> Self {
        let word =
            |position: usize| value.as_chunks().0.get(position).map_or(0, |bytes| u64::from_le_bytes(*bytes));
        Self {
            is_down: word(0) != 0,
            replicas: word(1),
            sequence: word(2),
            next_report_ms: word(3),
            revision: word(4),
            loaded_ms: word(5),
        }
    }

    pub(super) fn read(host: &dyn Host, key: &str) -> Self {
        Self::decode(&host.load(key).value)
    }

    /// Applies `change` as one step among the workers, and returns what it does.
    pub(super) fn update<T>(host: &dyn Host, key: &str, change: impl Fn(&mut Self) -> T) -> Option<T> {
        (0..MAX_ATTEMPTS).find_map(|_| {
            let stored = host.load(key);
            let before = Self::decode(&stored.value);
            let mut it = before;
            let result = change(&mut it);
            let words =
                [it.is_down.into(), it.replicas, it.sequence, it.next_report_ms, it.revision, it.loaded_ms]
                    .map(u64::to_le_bytes);
            (it == before || host.store(key, words.as_flattened(), stored.version)).then_some(result)
        })
    }

    /// Whether the worker that has this config should report now. An old config lingers while it has
    /// requests, and does not speak for the replica unless the newer one has fallen silent.
    pub(super) fn take_report(&mut self, revision: u64, loaded_ms: u64, now_ms: u64) -> bool {
        let is_due = |grace_ms| {
            !is_soon(self.next_report_ms.saturating_add(grace_ms), now_ms, REPORT_PERIOD_MS + grace_ms)
        };
        let reports = if revision == self.revision {
            is_due(0)
        } else {
            loaded_ms >= self.loaded_ms || is_due(REPORT_PERIOD_MS)
        };
        if reports {
            (self.revision, self.loaded_ms) = (revision, loaded_ms);
            self.next_report_ms = now_ms + if self.is_down { PROBE_PERIOD_MS } else { REPORT_PERIOD_MS };
        }
        reports
    }

    pub(super) fn mark_down(&mut self, now_ms: u64) {
        (self.is_down, self.next_report_ms) = (true, self.next_report_ms.min(now_ms + PROBE_PERIOD_MS));
    }
}
