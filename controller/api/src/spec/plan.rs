//! Kuadrant's PlanPolicy.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{AnyValue, RateSpec};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlanBody {
    /// A caller is on the first whose predicate holds.
    // Each is decoded apart, so that one that is malformed leaves the others in force.
    #[schemars(with = "Vec<PlanSpec>")]
    pub plans: Vec<AnyValue>,
}

#[derive(Deserialize, JsonSchema)]
pub struct PlanSpec {
    pub tier: String,
    pub predicate: String,
    pub limits: Option<PlanLimitsSpec>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlanLimitsSpec {
    pub daily: Option<i64>,
    pub weekly: Option<i64>,
    pub monthly: Option<i64>,
    pub yearly: Option<i64>,
    pub custom: Vec<RateSpec>,
}
