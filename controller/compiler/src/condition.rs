//! One condition of an object's status.

use postern_api::kinds;
use serde_json::{Value as Json, json};

use crate::model::key_set::COPIED_KEYS;

const MAX_MESSAGE_CHARS: usize = 4000;

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub name: &'static str,
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Condition {
    pub const ACCEPTED: &str = "Accepted";
    pub const ENFORCED: &str = "Enforced";
    pub const WARNING: &str = "Warning";
    pub const LISTENERS_READY: &str = "ListenersReady";
    pub const NETWORK_POLICIES_READY: &str = "NetworkPoliciesReady";
    /// All that Postern's own kinds have.
    pub const ALL: [&str; 6] = [
        Self::ACCEPTED,
        Self::ENFORCED,
        Self::WARNING,
        Self::LISTENERS_READY,
        Self::NETWORK_POLICIES_READY,
        COPIED_KEYS,
    ];
    /// The one reason whose status is neither true nor false.
    pub const NO_PROXY_REPORTING: &str = "NoProxyReporting";

    pub fn new(name: &'static str, holds: bool, reason: &'static str, message: impl AsRef<str>) -> Self {
        Self { name, holds, reason, message: message.as_ref().chars().take(MAX_MESSAGE_CHARS).collect() }
    }

    pub fn json(&self, generation: Option<i64>) -> Json {
        let status = match self.holds {
            true => "True",
            false if self.reason == Self::NO_PROXY_REPORTING => "Unknown",
            false => "False",
        };
        with_generation(
            json!({"type": self.name, "status": status, "reason": self.reason, "message": self.message}),
            generation,
        )
    }
}

pub(crate) fn with_generation(mut json: Json, generation: Option<i64>) -> Json {
    if let Some(generation) = generation {
        json["observedGeneration"] = json!(generation);
    }
    json
}

pub fn not_installed(kind: &kinds::Kind) -> String {
    format!("the CRD {} ({}) is not installed", kind.resource_name(), kind.name)
}
