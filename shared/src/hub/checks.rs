//! How a worker has the hub make a check that needs another service. `V` is each side's own type for JSON.

use serde::{Deserialize, Serialize};

pub const CHECK_PATH: &str = "/v1/check";
/// The argument that holds the client's key or token.
pub const CREDENTIAL_ARGUMENT: &str = "credential";
/// The argument that says which revision of a file of passwords the proxy asks about.
pub const REVISION_ARGUMENT: &str = "revision";
/// The argument that makes a question differ from an earlier request's. The hub does not read it.
pub const ARRIVED_ARGUMENT: &str = "arrived";
/// The argument that holds the request's [`TRACE_HEADERS`]. It has no part in the answer.
pub const TRACE_ARGUMENT: &str = "trace";
/// Those of W3C's Trace Context, of B3 and of Envoy, which the hub passes on to the service.
pub const TRACE_HEADERS: [&str; 9] = [
    "traceparent",
    "tracestate",
    "b3",
    "x-b3-traceid",
    "x-b3-spanid",
    "x-b3-parentspanid",
    "x-b3-sampled",
    "x-b3-flags",
    "x-request-id",
];
pub const MAX_ANSWER_BYTES: usize = 256 * 1024;

#[derive(Clone, Serialize, Deserialize)]
pub struct CheckRequest<V> {
    pub gateway: String,
    pub nonce: String,
    /// As in the config.
    pub check: String,
    pub arguments: V,
}

/// It is [signed](super::signed).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckReply<V> {
    pub answer: Answer<V>,
    /// Present if the answer must not be kept for as long as the config says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_age_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer<V> {
    /// With an identity, metadata, or a program's values.
    Passed(V),
    Refused,
    /// Why there is no answer. It never quotes the request or the service.
    Failed(String),
}
