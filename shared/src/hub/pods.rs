//! How a worker keeps its copy of the table of pods' addresses.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::config::PodAddresses;

pub const PODS_PATH: &str = "/v1/pods";
/// A table that was last known to be right this long ago identifies nobody.
pub const PODS_MAX_AGE_MS: u64 = 60_000;
/// How long the hub holds a call while it has nothing new.
pub const PODS_HOLD_MS: u64 = 5_000;

/// The hub answers once it has a change, or at once if the call asks about addresses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodsRequest {
    pub gateway: String,
    pub nonce: String,
    /// The fingerprint of the caller's table; empty if it has none.
    pub have: String,
    /// Addresses that the caller's table lacks.
    pub ask: Vec<IpAddr>,
}

/// It is [signed](super::signed).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodsReply {
    /// Of the table's content, so that every hub knows it, also after a restart.
    pub fingerprint: String,
    /// How long ago the hub last knew that it had missed nothing.
    pub age_ms: u64,
    /// `owners` is the whole table, and not the changes to the caller's.
    pub whole: bool,
    /// Under the empty namespace are the addresses that are nobody's any more.
    pub owners: PodAddresses,
    /// Those that were asked about, and are nobody's.
    pub unknown: Vec<IpAddr>,
}
