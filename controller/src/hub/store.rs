//! Where the hub keeps its accounts.

use anyhow::Result;
use postern_shared::hub::{Ask, Grant, Sync};
use serde::{Deserialize, Serialize};

use super::memory::Memory;
use super::valkey::Valkey;

/// More than this many live replicas of one Gateway are not counted.
pub(super) const MAX_REPLICAS: usize = 10_000;

pub(crate) struct Store(Backend);

enum Backend {
    Memory(Memory),
    Valkey(Box<Valkey>),
}

/// A live bucket. As JSON, this is a public format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Counter {
    pub(crate) id: String,
    pub(crate) label: String,
    pub(crate) limit: u64,
    /// Leased to replicas, which may not have spent it all.
    pub(crate) used: u64,
    pub(crate) reset_ms: u64,
}

/// The window is part of the name, so that nobody can open another's bucket with a window of their own.
pub(super) fn account_name(ask: &Ask) -> String {
    format!("{}-{}", ask.bucket, ask.window_ms)
}

/// Keeps the `count` that are fullest, in that order.
pub(super) fn keep_most_used(counters: &mut Vec<Counter>, count: usize) {
    let fullness = |counter: &Counter| counter.used as f64 / counter.limit.max(1) as f64;
    counters
        .sort_by(|a, b| fullness(b).total_cmp(&fullness(a)).then(b.used.cmp(&a.used)).then(a.id.cmp(&b.id)));
    counters.truncate(count);
}

impl Store {
    /// In memory without a URL. It connects when it is first used, so a store that is down delays no start.
    pub(crate) fn open(url: Option<&str>) -> Result<Self> {
        Ok(Self(match url {
            None => Backend::Memory(Memory::default()),
            Some(url) => Backend::Valkey(Box::new(Valkey::new(url)?)),
        }))
    }

    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.0, Backend::Valkey(_))
    }

    pub(super) async fn settle(&self, sync: &Sync) -> Result<Vec<Grant>> {
        match &self.0 {
            Backend::Memory(memory) => Ok(memory.settle(sync)),
            Backend::Valkey(valkey) => valkey.settle(sync).await,
        }
    }

    /// The revision of each live replica, after noting `report`: a replica and its revision.
    pub(crate) async fn revisions(&self, gateway: &str, report: Option<(&str, &str)>) -> Result<Vec<String>> {
        match &self.0 {
            Backend::Memory(memory) => Ok(memory.revisions(gateway, report)),
            Backend::Valkey(valkey) => valkey.revisions(gateway, report).await,
        }
    }

    pub(super) async fn most_used(&self, gateway: &str, count: usize) -> Result<Vec<Counter>> {
        match &self.0 {
            Backend::Memory(memory) => Ok(memory.most_used(gateway, count)),
            Backend::Valkey(valkey) => valkey.most_used(gateway, count).await,
        }
    }

    /// Whether there was such a counter.
    pub(super) async fn reset(&self, gateway: &str, id: &str) -> Result<bool> {
        match &self.0 {
            Backend::Memory(memory) => Ok(memory.reset(gateway, id)),
            Backend::Valkey(valkey) => valkey.reset(gateway, id).await,
        }
    }
}
