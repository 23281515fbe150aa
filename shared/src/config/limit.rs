//! Rate limits.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Period, Precondition, Reply, TimeZoneRules, is_default};
use crate::expr::{Condition, MAX_POINTER_DEPTH, MAX_POINTER_KEY_BYTES, Source};

/// The limits of one RateLimitPolicy that are left after merging.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitLayer {
    #[serde(skip_serializing_if = "is_default")]
    pub gate: Precondition,
    /// These limits do not see what policies below an auth override export.
    #[serde(skip_serializing_if = "is_default")]
    pub overrides: bool,
    pub limits: Vec<Limit>,
    /// Changes to the 429 of these limits.
    #[serde(skip_serializing_if = "is_default")]
    pub limited: Option<Reply>,
    /// A PlanPolicy's plans. The first whose conditions hold is the caller's `auth.kuadrant.plan`.
    #[serde(skip_serializing_if = "is_default")]
    pub tiers: Vec<Tier>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tier {
    pub name: String,
    /// These read `auth` as an authorization rule does.
    pub when: Vec<Condition>,
}

impl Tier {
    /// Limits read the caller's tier as `auth.<EXPORT>.<FIELD>`.
    pub const EXPORT: &'static str = "kuadrant";
    pub const FIELD: &'static str = "plan";
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Limit {
    pub name: String,
    pub rates: Vec<Rate>,
    #[serde(skip_serializing_if = "is_default")]
    pub variable_rates: Vec<VariableRate>,
    /// The most requests that may be under way at once.
    #[serde(skip_serializing_if = "is_default")]
    pub in_flight: Option<u64>,
    /// For windows that follow the calendar. Absent: UTC.
    #[serde(skip_serializing_if = "is_default")]
    pub time_zone: Option<TimeZoneRules>,
    #[serde(skip_serializing_if = "is_default")]
    pub when: Vec<Condition>,
    /// One bucket for each distinct tuple of these values.
    #[serde(skip_serializing_if = "is_default")]
    pub counters: Vec<Source>,
    /// Absent: 1.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<Source>,
    /// One set of buckets for all of the policy's routes, instead of one for each.
    #[serde(skip_serializing_if = "is_default")]
    pub shared_by_policy: bool,
    /// Charged before authentication, and kept if the request is then refused entry.
    #[serde(skip_serializing_if = "is_default")]
    pub before_auth: bool,
    /// Counted in each replica alone, even where there is a hub.
    #[serde(skip_serializing_if = "is_default")]
    pub replica_only: bool,
    /// While the hub is down, refuse instead of enforcing this replica's share.
    #[serde(skip_serializing_if = "is_default")]
    pub refuse_in_outage: bool,
    /// A window with a length is every span of that length, and not one that a request opens.
    #[serde(skip_serializing_if = "is_default")]
    pub sliding: bool,
    /// A replica admits a few requests before it tells the hub, which can exceed the limit.
    #[serde(skip_serializing_if = "is_default")]
    pub eventual: bool,
    /// Its `when` reads the response's status, so the response decides whether a request counts.
    #[serde(skip_serializing_if = "is_default")]
    pub counts_replies: bool,
    /// Present if the limit counts the tokens that replies report, and not requests.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "is_default")]
    pub quota_headers: QuotaHeaders,
    /// Its 429 has the form of the errors of language models' APIs.
    #[serde(skip_serializing_if = "is_default")]
    pub llm_errors: bool,
}

/// What a response tells the client of a limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum QuotaHeaders {
    /// Its state, if it is the one that is closest to refusing.
    #[default]
    Tightest,
    /// That, and the state of each of its windows under the window's name.
    All,
    /// The IETF's `RateLimit` and `RateLimit-Policy` fields.
    Standard,
    None,
}

/// How much of a response the filter must see. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResponsePart {
    Nothing,
    Headers,
    Body,
}

impl Limit {
    /// Its `rates` and its `variable_rates`, in one form.
    pub fn all_rates(&self) -> impl Iterator<Item = VariableRate> {
        self.rates.iter().copied().map(VariableRate::from).chain(self.variable_rates.iter().cloned())
    }

    pub(super) fn response_part(&self) -> ResponsePart {
        match (&self.usage, self.quota_headers) {
            (Some(_), _) => ResponsePart::Body,
            (None, QuotaHeaders::Tightest | QuotaHeaders::All | QuotaHeaders::Standard) => {
                ResponsePart::Headers
            }
            (None, QuotaHeaders::None) if self.counts_replies => ResponsePart::Headers,
            (None, QuotaHeaders::None) => ResponsePart::Nothing,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Usage {
    /// The paths of the numbers to add up. With none, the usage is where the known providers put it.
    pub pointers: Vec<Vec<String>>,
    /// Only the first of the pointers that finds a number counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_only: bool,
    /// The fewest tokens that a reply is taken to have used, if they cannot be read.
    pub when_missing: u64,
    /// What a reply is charged. Absent: its tokens.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Option<Source>,
    /// What a request holds until its reply ends. Absent: 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reservation: Option<Source>,
    /// A request for a stream of completions is made to ask for its usage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asks_in_streams: bool,
}

impl Usage {
    pub const MAX_DEPTH: usize = MAX_POINTER_DEPTH;
    pub const MAX_KEY_BYTES: usize = MAX_POINTER_KEY_BYTES;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rate {
    pub limit: u64,
    pub window_ms: u64,
}

/// A rate whose maximum may depend on the caller, and whose window may follow the calendar.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VariableRate {
    /// This holds unless `limit_from` gives a whole number.
    pub limit: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit_from: Option<Source>,
    pub window: Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Window {
    /// It opens with its first request, and lasts this long.
    Ms(u64),
    Calendar(Period),
}

impl Window {
    pub fn longest_ms(self) -> u64 {
        match self {
            Self::Ms(length) => length,
            Self::Calendar(period) => period.longest_ms(),
        }
    }
}

impl From<Rate> for VariableRate {
    fn from(Rate { limit, window_ms }: Rate) -> Self {
        Self { limit, limit_from: None, window: Window::Ms(window_ms) }
    }
}

impl fmt::Display for Window {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Ms(length) => {
                let units = [(3_600_000, "h"), (60_000, "m"), (1000, "s")];
                let (size, unit) =
                    units.into_iter().find(|(size, _)| length.is_multiple_of(*size)).unwrap_or((1, "ms"));
                write!(formatter, "{}{unit}", length / size)
            }
            Self::Calendar(period) => formatter.write_str(period.name()),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} per {}", self.limit, Window::Ms(self.window_ms))
    }
}

impl fmt::Display for VariableRate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Source::Cel(text)) = &self.limit_from {
            write!(formatter, "`{text}` or else ")?;
        }
        write!(formatter, "{} per {}", self.limit, self.window)
    }
}
