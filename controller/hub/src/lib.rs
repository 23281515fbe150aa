//! The hub: leases quota to a Gateway's replicas, hears which config each serves, refetches issuers' keys,
//! serves API keys, secrets and pods' addresses, and makes the checks that need another service.
//!
//! ```text
//! filter ─► server ─► call (token, size) ─► routes ─► quota, counters ─► QuotaStore: memory, or Valkey
//!                       └► forward (to the leader)  ├► keys, pods, api_keys, secrets
//!                                                   ├► checks, logins, wristbands
//!                                                   └► usage ─► UsageStore, in the same place, and metrics
//! ```

mod call;
mod credentials;
mod forward;
mod key_tables;
mod memory;
mod metrics;
mod mtls;
mod operator;
mod pods;
mod routes;
mod server;
mod state;
mod store;
mod usage;
mod valkey;

pub use credentials::{Credentials, PREVIOUS_SECRET_VARIABLE, SECRET_VARIABLE};
pub use key_tables::KeyTables;
pub use metrics::{METRICS_CONTENT_TYPE, Metrics};
pub use mtls::{MeshIdentity, spiffe_id};
pub use operator::OperatorClient;
pub use pods::{Freshness, Pods};
pub use routes::counters::{LIMITS_PATH, Listing, RESET_PATH, Reset};
pub use routes::usage::{REFUSALS_PATH, RefusalsQuery, USAGE_PATH};
pub use routes::wristbands::{WRISTBAND_KEYS_PATH, WRISTBANDS_PATH};
pub use server::{serve, serve_mtls};
pub use state::{Destination, Hub, Sources};
pub use store::{Counter, QuotaStore, Report, Settlement, StoreSettings};
pub use usage::{
    Dimension, KEPT_DAYS, KnownGateways, Usage, UsageQuery, UsageReply, date, day_number, today,
};

use std::sync::Arc;

use postern_compiler::{HubAddress, TokenSource};

/// How a Gateway's proxies reach the hub.
#[derive(Clone)]
pub struct Address {
    /// Envoy's name for it.
    pub cluster: String,
    /// Its name for the port that takes Istio's mTLS, once that is in use.
    pub mtls_cluster: Option<String>,
    pub authority: String,
    pub credentials: Arc<Credentials>,
    /// Every proxy has its token in its environment, so no config needs one.
    pub token_in_environment: bool,
    /// The way there is encrypted, or is loopback.
    pub confidential: bool,
}

impl Address {
    pub fn for_compiler(&self) -> HubAddress {
        let credentials = self.credentials.clone();
        let tokens: TokenSource = Arc::new(move |gateway| credentials.token(Some(gateway)));
        HubAddress {
            cluster: self.cluster.clone(),
            mtls_cluster: self.mtls_cluster.clone(),
            authority: self.authority.clone(),
            public_key: self.credentials.public_key(),
            tokens: (!self.token_in_environment).then_some(tokens),
            confidential: self.confidential,
        }
    }
}

/// Valkey is connected to in the background, so it delays no start.
pub fn open_store(settings: &StoreSettings) -> anyhow::Result<Box<dyn QuotaStore>> {
    Ok(match &settings.url {
        None => Box::new(memory::Memory::default()),
        Some(url) => Box::new(valkey::Valkey::new(url, settings.buckets_per_tenant)?),
    })
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}
