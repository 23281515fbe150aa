//! ApiKeySet.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::DateTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// API keys, by their digests. A policy selects the set by its labels, as it does a Secret.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ApiKeySetSpec {
    /// The keys. An object holds about 5,000, and a selector can match any number of objects.
    pub keys: Vec<ApiKeyEntry>,
}

/// One key.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApiKeyEntry {
    /// Who has the key. During a rotation, the old key and the new one have the same name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The key's SHA-256, in hex.
    #[schemars(regex(pattern = "^[0-9a-fA-F]{64}$"))]
    pub sha256: String,
    /// What policies read as `auth.identity.metadata.labels`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// What policies read as `auth.identity.metadata.annotations`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// When the key stops working, such as 2030-01-01T00:00:00Z. A date alone means the start of that day in UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
}

pub const EXPIRY_HINT: &str = "write it as 2030-01-31, or as 2030-01-31T12:00:00Z";

/// Returns seconds since 1970. A time with no offset is in UTC.
pub fn parse_expiry(text: &str) -> Option<u64> {
    // Spreadsheets can write a date with slashes. That has one meaning only if the year comes first.
    let text = text.trim().replace('/', "-");
    let seconds = match text.parse::<Timestamp>() {
        Ok(time) => time.as_second(),
        // This also takes the last day of 9999, which is a common way to say "never" and is past a timestamp's range.
        Err(_) => {
            let time: DateTime = text.trim_end_matches('Z').parse().ok()?;
            time.duration_since(jiff::civil::date(1970, 1, 1).into()).as_secs()
        }
    };
    Some(seconds.max(0).unsigned_abs())
}
