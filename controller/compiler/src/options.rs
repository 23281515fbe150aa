//! What compiling is told besides the objects.

use std::sync::Arc;

#[derive(Clone)]
pub struct Options {
    /// Where `kuadrant.io/v1` policies look for Secrets.
    pub kuadrant_namespace: String,
    /// Istio's root namespace, whose objects apply to every Gateway.
    pub istio_namespace: String,
    /// The most bytes that one Gateway's config may take.
    pub size_budget: Option<usize>,
    /// Absent: each replica counts alone.
    pub hub: Option<HubAddress>,
    /// The hub follows the same objects, so pods' addresses and large sets of API keys are left to it.
    pub hub_has_pods: bool,
    /// Whether counts outlast the hub. If that is not known, nothing is said of long quotas.
    pub hub_has_store: Option<bool>,
    /// The proxy is an Envoy with `allow_on_headers_stop_iteration`, which no control plane sets.
    pub holds_headers: bool,
}

impl Options {
    pub(crate) fn hub_has_keys(&self) -> bool {
        self.hub_has_pods && self.hub.is_some()
    }
}

/// How a Gateway's proxies reach the hub. It has none of the hub's secrets.
#[derive(Clone)]
pub struct HubAddress {
    /// Envoy's name for the hub.
    pub cluster: String,
    /// Envoy's name for the hub's port for Istio's mTLS, which Istio's proxies then use.
    pub mtls_cluster: Option<String>,
    pub authority: String,
    pub public_key: String,
    /// Absent if every proxy has its token in its environment.
    pub tokens: Option<TokenSource>,
    /// The way there is encrypted, or is loopback.
    pub confidential: bool,
}

/// Gives the token of the Gateway `namespace/name`.
pub type TokenSource = Arc<dyn Fn(&str) -> String + Send + Sync>;
