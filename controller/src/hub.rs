//! The hub: leases quota to a Gateway's replicas, hears which config each serves, refetches issuers' keys,
//! and tells of pods' addresses.
//!
//! ```text
//! filter ─► service (tokens, sizes) ─► Store: memory, or Valkey
//!                                   ├► jwks::Refetcher
//!                                   └► Pods
//! ```

mod credentials;
mod memory;
mod pods;
mod service;
mod store;
mod valkey;

pub(crate) use credentials::{Credentials, SECRET_VARIABLE};
pub(crate) use pods::{Currency, Pods};
pub(crate) use service::{Destination, Hub, LIMITS_PATH, Listing, RESET_PATH, Reset};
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
}
