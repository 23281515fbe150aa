//! The hub: leases quota to a Gateway's replicas, hears which config each serves, refetches issuers' keys,
//! tells of pods' addresses, and makes the checks that need another service.
//!
//! ```text
//! filter ─► service (tokens, sizes) ─► Store: memory, or Valkey
//!                                   ├► jwks::Refetcher
//!                                   ├► Pods
//!                                   └► outside::Checker
//! ```

mod credentials;
mod memory;
mod pods;
mod service;
mod store;
mod valkey;

pub(crate) use credentials::{Credentials, SECRET_VARIABLE};
pub(crate) use pods::{Currency, Pods};
pub(crate) use service::{Destination, Hub, LIMITS_PATH, Listing, RESET_PATH, Reset, Sources};
pub(crate) use store::{Counter, Store};

use std::sync::Arc;

/// How a Gateway's proxies reach the hub.
#[derive(Clone)]
pub(crate) struct Address {
    /// Envoy's name for it.
    pub(crate) cluster: String,
    pub(crate) authority: String,
    pub(crate) credentials: Arc<Credentials>,
    /// Every proxy has its token in its environment, so no config needs one.
    pub(crate) token_in_environment: bool,
    /// The way there is encrypted, or is loopback.
    pub(crate) confidential: bool,
}

pub(crate) fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}
