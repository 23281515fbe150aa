//! What a Gateway's proxies tell of requests, beside the verdicts of those that they refuse.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::expr::Source;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Reporting {
    /// The access log gets the verdict and the subject of an allowed request too.
    #[serde(skip_serializing_if = "is_default")]
    pub logs_allowed: bool,
    /// The hub is told who has used what.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: bool,
    /// The labels of the hub's metrics. One with no source has the name of the request's language model.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Vec<(String, Option<Source>)>,
}

impl Reporting {
    /// The label of an API key, or the claim of a token, that names a caller's plan where no PlanPolicy does.
    pub const PLAN: &str = "plan";
}
