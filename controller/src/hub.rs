//! The hub: leases quota to a Gateway's replicas, hears which config each serves, and refetches issuers' keys.
//!
//! ```text
//! filter ─► service (tokens, sizes) ─► Store: memory, or Valkey
//!                                   └► jwks::Refetcher
//! ```

mod credentials;
mod memory;
mod service;
mod store;
mod valkey;

pub(crate) use credentials::{Credentials, SECRET_VARIABLE};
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
