//! Who has used what, by day, and who was refused of late.

mod metrics;

pub(crate) use metrics::UsageMetrics;

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use futures::future::BoxFuture;
use postern_compiler::Compilation;
use postern_shared::hub::usage::{Key, OTHER_SUBJECTS, Refusal, Report, Totals};
use serde::{Deserialize, Serialize};

pub const KEPT_DAYS: u64 = 400;
/// A client chooses the model's name, so past this many rows in a day its further models count as one.
pub(crate) const MODEL_ROWS_OF_A_SUBJECT: u64 = 64;
/// For this long a report that is sent again is known.
pub(crate) const WORKER_SECONDS: u64 = 7 * 86_400;
pub(crate) const REFUSAL_SECONDS: u64 = 7 * 86_400;
pub(crate) const REFUSALS_OF_A_ROUTE: usize = 200;
/// Refusals are read from this many routes, which are those that have had one last.
pub(crate) const REFUSING_ROUTES: usize = 100;
const ALLOWED: &str = "allowed";

pub trait UsageStore: Send + Sync {
    /// Takes all of a report or none. Returns false if it has taken that one before.
    fn record<'a>(&'a self, report: &'a Report) -> BoxFuture<'a, Result<bool>>;

    /// Adds to `tally` at least those rows that its query asks for.
    fn read_usage<'a>(&'a self, tally: &'a mut Tally<'_>) -> BoxFuture<'a, Result<()>>;

    /// They are in no order.
    fn refusals<'a>(&'a self, gateway: &'a str) -> BoxFuture<'a, Result<Vec<Refusal>>>;

    /// Returns how many requests each bucket has refused since it was last not full.
    fn refused_by<'a>(&'a self, gateway: &'a str, buckets: &'a [&'a str]) -> BoxFuture<'a, Result<Vec<u64>>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Dimension {
    Day,
    Subject,
    Route,
    Plan,
    Model,
}

impl Dimension {
    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Subject => "subject",
            Self::Route => "route",
            Self::Plan => "plan",
            Self::Model => "model",
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageQuery {
    pub gateway: String,
    /// Days since 1970, in UTC.
    pub days: RangeInclusive<u64>,
    pub by: Vec<Dimension>,
    pub subject: Option<String>,
    /// Only this many rows are wanted.
    pub top: Option<usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageReply {
    /// It is absent if this hub has not read the Gateway.
    pub is_on: Option<bool>,
    /// The counts outlive the hub.
    pub is_stored: bool,
    /// Each has a value for each dimension of the query. The busiest comes first.
    pub rows: Vec<(Vec<String>, Usage)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Usage {
    /// Those that were let through.
    pub requests: u64,
    pub refusals: u64,
    pub tokens: u64,
    pub cost: u64,
}

impl Usage {
    pub fn add(&mut self, more: Self) {
        self.requests = self.requests.saturating_add(more.requests);
        self.refusals = self.refusals.saturating_add(more.refusals);
        self.tokens = self.tokens.saturating_add(more.tokens);
        self.cost = self.cost.saturating_add(more.cost);
    }
}

/// What a stored row is for. Its name is these with tabs between them, which none of them can hold.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(crate) route: &'a str,
    pub(crate) subject: &'a str,
    pub(crate) plan: &'a str,
    pub(crate) model: &'a str,
    pub(crate) outcome: &'a str,
}

impl<'a> Row<'a> {
    pub(crate) fn of(key: &'a Key) -> Self {
        Self {
            route: &key.route,
            subject: &key.subject,
            plan: &key.plan,
            model: &key.model,
            outcome: &key.outcome,
        }
    }

    fn parse(name: &'a str) -> Option<Self> {
        let mut parts = name.split('\t');
        let mut next = || parts.next();
        Some(Self { route: next()?, subject: next()?, plan: next()?, model: next()?, outcome: next()? })
    }

    pub(crate) fn name(self) -> String {
        [self.route, self.subject, self.plan, self.model, self.outcome].join("\t")
    }

    pub(crate) fn among_other_models(self) -> Self {
        Self { model: OTHER_SUBJECTS, ..self }
    }

    pub(crate) fn among_other_subjects(self) -> Self {
        Self { subject: OTHER_SUBJECTS, plan: "", model: "", ..self }
    }
}

/// Adds up stored rows as a query asks.
pub struct Tally<'q> {
    pub(crate) query: &'q UsageQuery,
    sums: HashMap<Vec<String>, Usage>,
}

impl<'q> Tally<'q> {
    pub(crate) fn new(query: &'q UsageQuery) -> Self {
        Self { query, sums: HashMap::new() }
    }

    pub(crate) fn add(&mut self, day: u64, name: &str, [count, tokens, cost]: Totals) {
        let is_wanted =
            |row: &Row<'_>| self.query.subject.as_ref().is_none_or(|subject| subject == row.subject);
        let Some(row) = Row::parse(name).filter(is_wanted) else { return };
        let value = |dimension: &Dimension| match dimension {
            Dimension::Day => date(day).to_string(),
            Dimension::Subject => row.subject.to_owned(),
            Dimension::Route => row.route.to_owned(),
            Dimension::Plan => row.plan.to_owned(),
            Dimension::Model => row.model.to_owned(),
        };
        let (requests, refusals) = if row.outcome == ALLOWED { (count, 0) } else { (0, count) };
        let sum = self.sums.entry(self.query.by.iter().map(value).collect()).or_default();
        sum.add(Usage { requests, refusals, tokens, cost });
    }

    pub(crate) fn into_rows(self) -> Vec<(Vec<String>, Usage)> {
        let mut rows = Vec::from_iter(self.sums);
        rows.sort_unstable_by(|(one, of_one), (other, of_other)| of_other.cmp(of_one).then(one.cmp(other)));
        rows.truncate(self.query.top.unwrap_or(usize::MAX));
        rows
    }
}

const EPOCH: jiff::civil::Date = jiff::civil::date(1970, 1, 1);

pub fn date(day: u64) -> jiff::civil::Date {
    EPOCH.saturating_add(jiff::SignedDuration::from_hours(24 * i64::from(day as u32)))
}

/// A date before 1970 counts as the first day.
pub fn day_number(date: jiff::civil::Date) -> u64 {
    (date.duration_since(EPOCH).as_hours() / 24).try_into().unwrap_or(0)
}

pub fn today() -> u64 {
    jiff::Timestamp::now().as_second().unsigned_abs() / 86_400
}

/// The Gateways that a hub has read, and whether each counts usage. Clones share them.
#[derive(Clone, Default)]
pub struct KnownGateways(Arc<Mutex<BTreeMap<String, bool>>>);

impl KnownGateways {
    pub fn register(&self, compilation: &Compilation<'_>) {
        let configs = compilation.gateways.values().map(|gateway| &gateway.config);
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            configs.map(|config| (config.gateway.clone(), config.reporting.usage)).collect();
    }

    pub(crate) fn counts_usage(&self, gateway: &str) -> Option<bool> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(gateway).copied()
    }
}
