//! Where the hub keeps its accounts.

use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use postern_shared::hub::seats::{Poll, SeatGrant};
use postern_shared::hub::{Grant, LeaseRequest, Sync};
use serde::{Deserialize, Serialize};

use crate::usage::UsageStore;

/// A value that stands under a name for a while.
#[derive(Serialize, Deserialize)]
pub struct Note {
    pub(crate) gateway: String,
    pub(crate) name: String,
    pub(crate) value: String,
    pub(crate) lasts: Duration,
    /// It is written only if the name is free.
    pub(crate) is_a_claim: bool,
}

/// More than this many live replicas of one Gateway are not counted.
pub(super) const MAX_REPLICAS: usize = 10_000;

/// Holds each Gateway's quota buckets, and knows which of its replicas are alive.
pub trait QuotaStore: UsageStore {
    /// Whether other hubs see the same buckets. If not, only the leader's hub may answer.
    fn is_shared(&self) -> bool;

    /// Whether some buckets can be served while others cannot.
    fn is_sharded(&self) -> bool;

    /// Tries the store in several places, and gives a result for each.
    fn probe(&self) -> BoxFuture<'_, Vec<Result<()>>>;

    /// Takes back what a replica returns and grants what it asks for.
    fn settle<'a>(&'a self, sync: &'a Sync) -> BoxFuture<'a, Settlement>;

    /// There is one result for each part of the Gateway's buckets.
    fn poll_seats<'a>(&'a self, sync: &'a Sync, poll: &'a Poll) -> BoxFuture<'a, Vec<Result<SeatGrant>>>;

    /// Notes `report`, and gives the revision of each live replica.
    fn revisions<'a>(
        &'a self,
        gateway: &'a str,
        report: Option<Report<'a>>,
    ) -> BoxFuture<'a, Result<Vec<String>>>;

    /// `search` is in lower case.
    fn most_used<'a>(
        &'a self,
        gateway: &'a str,
        count: usize,
        search: &'a str,
    ) -> BoxFuture<'a, Result<Vec<Counter>>>;

    /// Writes the note. For a claim that fails, it returns the value that stands under the name.
    fn share<'a>(&'a self, note: &'a Note) -> BoxFuture<'a, Result<Option<String>>>;

    /// Says whether there was such a counter.
    fn reset<'a>(&'a self, gateway: &'a str, id: &'a str) -> BoxFuture<'a, Result<bool>>;
}

pub struct Settlement {
    /// One for each request, in order.
    pub grants: Vec<Result<Grant>>,
    /// How many live buckets were forgotten to make room.
    pub evicted: u64,
}

/// Where the hub keeps its counts.
#[derive(Clone)]
pub struct StoreSettings {
    /// Absent: in memory.
    pub url: Option<String>,
    /// The most that one tenant of one Gateway has at that URL.
    pub buckets_per_tenant: u64,
}

/// A replica says which config it serves.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub replica: &'a str,
    pub revision: &'a str,
}

/// A live bucket. As JSON, this is a public format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Counter {
    pub id: String,
    pub label: String,
    pub limit: u64,
    /// Leased to replicas, which may not have spent it all.
    pub used: u64,
    pub reset_ms: u64,
    /// The requests that it has refused since it last had room.
    #[serde(default)]
    pub refused: u64,
}

impl Counter {
    pub(crate) fn bucket(&self) -> &str {
        self.id.split('-').next().unwrap_or_default()
    }
}

pub(super) fn label_has(label: &str, search: &str) -> bool {
    search.is_empty() || label.to_lowercase().contains(search)
}

/// The window is part of the name, so that nobody can open another's bucket with a window of their own.
pub(super) fn account_name(ask: &LeaseRequest) -> String {
    // These kinds' books have other forms, which hubs of earlier releases must not write to.
    let kind = match (ask.in_flight, ask.sliding) {
        (true, _) => "-f",
        (false, true) => "-e",
        (false, false) => "",
    };
    format!("{}-{}{kind}", ask.bucket, ask.window_ms)
}

/// Keeps the `count` that are fullest, in that order.
pub(super) fn keep_most_used(counters: &mut Vec<Counter>, count: usize) {
    let utilization = |counter: &Counter| counter.used as f64 / counter.limit.max(1) as f64;
    counters.sort_by(|a, b| {
        utilization(b).total_cmp(&utilization(a)).then(b.used.cmp(&a.used)).then(a.id.cmp(&b.id))
    });
    counters.truncate(count);
}
