//! What else is in the proxy, beside the Gateway's own routes and this filter.

use serde::{Deserialize, Serialize};

use super::is_default;

/// Starts the name of a query parameter, in a list of names that also has headers.
pub const QUERY_MARK: char = '?';

/// A VirtualService whose routes may be on the Gateway's pods. Only those that need care are listed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct VirtualService {
    /// `namespace/name`. The name `*` stands for all of the namespace's.
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub foreign: Option<Foreign>,
    /// `name.namespace` of each Service of another tenant that a ReferenceGrant lets it use.
    #[serde(skip_serializing_if = "is_default")]
    pub granted: Vec<String>,
    /// The headers, query parameters and claims that its matches test. `*` stands for any.
    #[serde(skip_serializing_if = "is_default")]
    pub tests: Vec<String>,
    /// The virtual hosts on which it tests them.
    #[serde(skip_serializing_if = "is_default")]
    pub hosts: Vec<String>,
}

/// How a VirtualService leads into another tenant's backend without consent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Foreign {
    /// Envoy's cluster shows which requests go there.
    Destination,
    /// Nothing shows which requests are copied there, so all are refused.
    Mirror,
}

/// A filter that changes requests, so that Envoy may forward one by another route than it has told Postern of.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OtherFilter {
    /// It acts only on a request that has one of these headers or query parameters. Empty: on all.
    #[serde(skip_serializing_if = "is_default")]
    pub when: Vec<String>,
    /// What it may set or remove.
    pub changes: Vec<String>,
}

/// Whether a connection's addresses may come from a PROXY protocol header, which its sender writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ProxyProtocol {
    /// `Untrusted` if the proxy says that it uses the protocol.
    #[default]
    Auto,
    Untrusted,
    /// Only a balancer can connect, so the address is the client's own.
    Trusted,
}
