//! RateLimitPolicy and TokenRateLimitPolicy.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::{AnyValue, Pattern, ReplySpec, RouteSelectorSpec};

/// The largest whole number that survives Istio's passing the config as doubles.
pub const MAX_LIMIT: i64 = (1 << 53) - 1;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LimitBody {
    /// The policy applies only to requests that meet all of these.
    pub when: Vec<Pattern>,
    /// The limits, by name. A request must fit in every one that applies to it.
    // Each is decoded apart, so that one that is malformed leaves the others in force.
    #[schemars(with = "BTreeMap<String, LimitSpec>")]
    pub limits: BTreeMap<String, AnyValue>,
    /// What clients are told of these limits.
    pub response: Option<LimitResponseSpec>,
    /// Where replies say how many tokens they used, for a provider that Postern does not know.
    pub data_extraction: Option<DataExtractionSpec>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DataExtractionSpec {
    /// What is read of the reply's body.
    pub response: ResponseExtractionSpec,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ResponseExtractionSpec {
    /// JSON pointers. The first that finds a number gives the total.
    pub total_tokens: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LimitResponseSpec {
    /// Tightest (the default) sends the x-ratelimit headers of the bucket that is closest to refusing. All adds those of
    /// each window. Standard sends the IETF's RateLimit fields instead. None sends none for this policy's limits.
    pub quota_headers: Option<QuotaHeadersSpec>,
    /// Changes to the 429.
    pub limited: Option<ReplySpec>,
    /// Text (the default) is a plain 429. LLM is JSON that the clients of language models report at once, with no retry.
    pub error_format: Option<ErrorFormat>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum ErrorFormat {
    Text,
    #[serde(rename = "LLM")]
    Llm,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum QuotaHeadersSpec {
    Tightest,
    All,
    Standard,
    None,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LimitSpec {
    /// All must have room. With none, and no `inFlight`, the limit has no effect.
    pub rates: Vec<LimitRateSpec>,
    /// The most requests that may be under way at once.
    #[schemars(range(min = 0, max = MAX_LIMIT))]
    pub in_flight: Option<i64>,
    /// Where a day, week, month or year starts at midnight, such as Europe/Paris. The default is UTC.
    pub time_zone: Option<String>,
    /// The limit applies only to requests that meet all of these. They may read response.code.
    pub when: Vec<Pattern>,
    /// Each distinct tuple of these values is counted apart. Requests that lack one share a bucket.
    #[schemars(with = "Vec<CounterSpec>")]
    pub counters: Vec<AnyValue>,
    /// What a request counts as: a whole number, or a CEL expression. The default is 1, or in a limit on tokens usage.total.
    #[schemars(schema_with = "integer_or_text")]
    pub cost: Option<AnyValue>,
    /// Route (the default) counts each route apart; Policy counts all of the policy's routes together.
    pub shared_by: Option<SharedBy>,
    /// Global (the default) counts across proxies, where there is a hub. Replica counts in each alone.
    pub scope: Option<LimitScope>,
    /// Fixed (the default) opens a window with the first request. Sliding holds the limit over every span of that length.
    pub algorithm: Option<Algorithm>,
    /// Strict (the default) never exceeds the limit. With Eventual, each proxy admits its share before it tells the hub.
    pub consistency: Option<Consistency>,
    /// While the hub is down: Share (the default) has each replica enforce its share; Refuse answers 503.
    pub on_outage: Option<OnOutage>,
    /// Count the request even if authentication then fails. The limit cannot read `auth`.
    pub before_auth: Option<bool>,
    /// The limit applies only to these rules of the HTTPRoute.
    pub route_selectors: Vec<RouteSelectorSpec>,
    /// How a reply's tokens are read.
    pub usage: Option<UsageSpec>,
    /// What a request holds of the limit until its reply ends.
    pub reservation: Option<ReservationSpec>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReservationSpec {
    /// A whole number, or a CEL expression such as requestBodyJSON('/max_tokens'). The default is 1.
    #[schemars(schema_with = "integer_or_text")]
    pub amount: Option<AnyValue>,
    /// Has no effect: a reservation ends with its request.
    pub ttl: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UsageSpec {
    /// JSON pointers to the numbers to add up. By default they are where the known providers put them.
    pub pointers: Vec<String>,
    /// The fewest tokens that a reply is taken to have used, if they cannot be read. The default is 100.
    #[schemars(range(min = 1))]
    pub when_missing: Option<u32>,
    /// Make a request for a stream of completions ask for its usage. The default is true.
    pub ask_in_streams: Option<bool>,
}

fn integer_or_text(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true})
}

/// One of these.
#[derive(Deserialize, JsonSchema)]
pub struct CounterSpec {
    /// A CEL expression, such as auth.identity.sub or source.ip.
    pub expression: Option<String>,
    /// A selector, as in v1beta2.
    pub selector: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["limit", "window"]))]
pub struct LimitRateSpec {
    /// The requests, or tokens, allowed in a window. 0 refuses all.
    #[schemars(range(min = 0, max = MAX_LIMIT))]
    pub limit: i64,
    /// A CEL expression for the caller's own limit, such as auth.identity.quota. Unless it gives a whole number, `limit` holds.
    pub limit_from: Option<String>,
    /// A length such as 10s, 1m or 1h30m, which the first request opens; or day, week, month or year, which follow the calendar.
    #[schemars(regex(pattern = r"^(([0-9]{1,9}(ms|s|m|h|d)){1,4}|day|week|month|year)$"))]
    pub window: Option<String>,
    #[schemars(skip)]
    pub duration: Option<u32>,
    #[schemars(skip)]
    pub unit: Option<Unit>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("required" = ["limit", "window"]))]
pub struct RateSpec {
    /// The requests, or tokens, allowed in a window. 0 refuses all.
    #[schemars(range(min = 0, max = MAX_LIMIT))]
    pub limit: i64,
    /// The window's length, such as 10s, 1m or 1h30m. The first request opens it.
    #[schemars(regex(pattern = r"^([0-9]{1,9}(ms|s|m|h|d)){1,4}$"))]
    pub window: Option<String>,
    #[schemars(skip)]
    pub duration: Option<u32>,
    #[schemars(skip)]
    pub unit: Option<Unit>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Second,
    Minute,
    Hour,
    Day,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum SharedBy {
    Route,
    Policy,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum LimitScope {
    Global,
    Replica,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum OnOutage {
    Share,
    Refuse,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum Algorithm {
    Fixed,
    Sliding,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum Consistency {
    Strict,
    Eventual,
}
