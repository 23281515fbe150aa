//! How a worker tells the hub what its requests have used, and which it has refused.

use serde::{Deserialize, Serialize};

pub const REPORT_PATH: &str = "/v1/usage/report";
/// A worker reports this often, while it has something to report.
pub const PERIOD_MS: u64 = 1_000;
/// A longer subject, plan, model or label is cut short.
pub const MAX_TEXT_BYTES: usize = 256;
/// It stands for the subjects that there was no room to tell apart.
pub const OTHER_SUBJECTS: &str = "(others)";

/// A worker sends the next only when the hub has taken this one, so the hub counts a repeated one once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub gateway: String,
    /// Random, and new with each VM.
    pub worker: String,
    pub sequence: u64,
    pub rows: Vec<(Key, Totals)>,
    /// A sample, oldest first.
    pub refusals: Vec<Refusal>,
    /// A bucket's hex digits, how many requests it has refused, and in how many seconds it has room again.
    pub buckets: Vec<(String, (u64, u64))>,
}

/// What some requests have in common. A text is empty where they have no such thing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Key {
    /// Days since 1970, in UTC. It is absent if the requests count only for metrics.
    pub day: Option<u64>,
    /// Stands for the route's tenant.
    pub owner: u64,
    pub route: String,
    pub subject: String,
    pub plan: String,
    pub model: String,
    pub outcome: String,
    /// The rule or the limit that has refused them.
    pub rule: String,
    pub labels: Vec<(String, String)>,
}

/// Requests, tokens, and what the tokens have cost.
pub type Totals = [u64; 3];

/// As JSON, this is a public format. It has nothing of the request's own text, which could hold a credential.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Refusal {
    pub time_ms: u64,
    pub status: u64,
    pub route: String,
    pub subject: String,
    pub policy: String,
    pub rule: String,
    pub reason: String,
}
