//! What the filter and the hub say to each other: JSON, posted with `Authorization: Bearer <token>`.
//!
//! Unknown fields are ignored both ways, so that neighbouring releases can talk. The paths carry the version.

pub mod api_keys;
mod bucket;
mod checks;
mod in_flight;
pub mod login;
mod pods;
pub mod seats;
mod secrets;
pub mod signed;
mod sliding;
pub mod usage;

pub use bucket::{Holder, QuotaBucket};
pub use checks::*;
pub use pods::*;
pub use secrets::*;
pub use sliding::{SLOTS_IN_A_WINDOW, slot_ms};

// Programs that were written against earlier releases use these names.
#[doc(hidden)]
pub use self::{LeaseRequest as Ask, QuotaBucket as Account};

use serde::{Deserialize, Serialize};

pub const SYNC_PATH: &str = "/v1/sync";
pub const KEYS_PATH: &str = "/v1/keys";

/// The variable in the VM's environment that holds the Gateway's token.
pub const TOKEN_VARIABLE: &str = "POSTERN_HUB_TOKEN";

/// In a call, this has the public key that the caller's config trusts. The hub has two while its secret is rotated.
pub const PUBLIC_KEY_HEADER: &str = "x-postern-hub-key";

pub const MAX_ASKS: usize = 256;
pub const MAX_LABEL_BYTES: usize = 400;

/// It ends the revision of a config whose plugin is being replaced. A proxy that runs both reports the other's.
pub const OUTGOING_MARK: &str = "outgoing";

/// How often a replica reports, and for how long after a report it counts as live.
pub const REPORT_PERIOD_MS: u64 = 3_000;
pub const LIVE_MS: u64 = 10_000;

/// The least time between two fetches of one issuer's keys that unknown keys cause.
pub const REFETCH_COOLDOWN_MS: u64 = 5_000;

/// One worker's call, for all of its replica.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sync {
    pub gateway: String,
    /// Random, and new with each proxy process.
    pub replica: String,
    /// Rises with each of the replica's calls. A retry keeps it.
    pub sequence: u64,
    /// The config that the replica serves. Present in a report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(default)]
    pub asks: Vec<LeaseRequest>,
    /// The caller reads [`SyncReply::unavailable`]. For one that does not, the whole call fails.
    #[serde(default)]
    pub partial: bool,
    /// It is present when the replica takes, keeps or gives up its seats.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seats: Option<seats::Poll>,
}

/// Asks for a slice of one bucket's quota, hands some back, or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseRequest {
    /// 32 hex digits.
    pub bucket: String,
    /// What the bucket is, for people.
    #[serde(default)]
    pub label: String,
    /// Stands for the tenant whose bucket it is, so that one's flood pushes out no other's.
    #[serde(default)]
    pub owner: u64,
    pub limit: u64,
    pub window_ms: u64,
    /// If the window follows the calendar, this is what is left of it by the replica's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ends_in_ms: Option<u64>,
    /// The window slides. A lease then lasts for one slot of it, and a grant's `window` names that slot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sliding: bool,
    /// The bucket counts requests in flight. A grant is then all that the replica holds, and lasts for `window_ms`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_flight: bool,
    /// No replica spends a standing share of this bucket, although its numbers would allow one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exempt: bool,
    /// A response may undo its request's charge, so any grant may be handed back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refundable: bool,
    /// The part of `need` that has been admitted already: from the standing share, or as requests still in flight.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub spent: u64,
    /// The replica spends nothing more of its standing share for this long.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub closed_for_ms: u64,
    /// What waiting requests cost.
    pub need: u64,
    /// What the replica expects to spend soon, `need` included.
    pub want: u64,
    /// Unspent quota, and the window that it is of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub give_back: Option<(u64, u64)>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl LeaseRequest {
    /// What each seat may spend of this bucket without asking.
    pub fn standing_share(&self) -> u64 {
        let is_exempt = self.exempt || self.sliding || self.in_flight || self.ends_in_ms.is_some();
        if is_exempt { 0 } else { seats::standing_share(self.limit, self.window_ms) }
    }

    /// The part of the Gateway's buckets that this one is in.
    pub fn part(&self) -> usize {
        self.bucket.chars().next().and_then(|digit| digit.to_digit(16)).unwrap_or(0) as usize
    }

    /// How long a window lasts if this request opens it.
    ///
    /// Each period of the calendar has a bucket of its own. That outlasts the period, so that a replica whose
    /// clock is behind does not find it empty.
    pub fn opens_for_ms(&self) -> u64 {
        const CLOCK_SKEW_MS: u64 = 300_000;
        self.ends_in_ms.map_or(self.window_ms, |left| left.saturating_add(CLOCK_SKEW_MS).min(self.window_ms))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SyncReply {
    /// One for each ask, in order.
    pub grants: Vec<Grant>,
    /// The Gateway's live replicas, if the hub has had a report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u64>,
    /// The positions of the asks whose shard of the store cannot be used. Their grants mean nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unavailable: Vec<usize>,
    /// After a poll there is one for each part, unless that part's shard of the store cannot be used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seats: Vec<Option<seats::SeatGrant>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub granted: u64,
    /// What the hub has left for anyone.
    pub remaining: u64,
    /// Names the window: its end, by the store's clock.
    pub window: u64,
    /// Until that end; 0 if no window is open.
    pub ttl_ms: u64,
    /// If the window slides, this is how long it takes until the oldest charge has left it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frees_in_ms: Option<u64>,
    /// The replica must spend no more of its standing share in this window, and must say so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub called_in: bool,
    /// The hub has nothing to lease now, but other replicas may be about to hand some back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
}

/// Asks for an issuer's keys as they are now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeysRequest {
    pub gateway: String,
    /// As in the config's key set.
    pub origin: String,
    pub nonce: String,
}

/// It is signed, because whoever could forge it could make the filter trust any token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeysReply {
    /// A JSON list of keys.
    pub keys: String,
    /// Ed25519, of [`KeysRequest::signed_text`], in unpadded base64url.
    pub signature: String,
}

impl KeysRequest {
    pub fn signed_text(&self, keys: &str) -> String {
        serde_json::json!(["postern keys", self.gateway, self.origin, self.nonce, keys]).to_string()
    }
}

/// The name of the hub's cluster, where a bootstrap has it.
pub const STATIC_CLUSTER: &str = "postern-hub";
