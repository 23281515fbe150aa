//! What the hub's routes share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use postern_outbound::external::ExternalClient;
use postern_outbound::jwks::Refetcher;
use tokio::sync::watch;

use crate::credentials::Credentials;
use crate::key_tables::KeyTables;
use crate::metrics::Metrics;
use crate::mtls::Peer;
use crate::pods::Pods;
use crate::store::QuotaStore;
use crate::usage::KnownGateways;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(3);
const LOG_PERIOD: Duration = Duration::from_secs(10);

/// Which hub has the state, where each keeps its own in memory.
#[derive(Clone, PartialEq)]
pub enum Destination {
    Here,
    Leader {
        /// Its pod's `address:port`.
        address: String,
        /// The `Host` to ask for. A sidecar uses mTLS only to a Service that it knows, and goes by that header.
        service: Option<String>,
    },
    Nobody,
}

/// What a hub knows beside its counts.
#[derive(Clone)]
pub struct Sources {
    pub keys: Refetcher,
    pub pods: Pods,
    pub key_tables: KeyTables,
    pub gateways: KnownGateways,
    /// A token then proves too little for a secret, and the caller needs a certificate as well.
    pub tokens_are_in_configs: bool,
    pub external_client: Arc<ExternalClient>,
}

pub struct Hub {
    pub store: Box<dyn QuotaStore>,
    pub destination: watch::Sender<Destination>,
    /// There are two while the secret is rotated.
    pub credentials: watch::Sender<Vec<Arc<Credentials>>>,
    pub metrics: Metrics,
    pub(crate) sources: Sources,
    /// For calls to the leader.
    pub(crate) client: reqwest::Client,
    last_logged: Mutex<HashMap<Fault, Instant>>,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Fault {
    Store,
    Eviction,
    Check,
}

impl Hub {
    pub fn new(
        store: Box<dyn QuotaStore>,
        credentials: Vec<Arc<Credentials>>,
        sources: Sources,
    ) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            store,
            destination: watch::Sender::new(Destination::Here),
            credentials: watch::Sender::new(credentials),
            metrics: Metrics::default(),
            sources,
            client: reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build()?,
            last_logged: Mutex::default(),
        }))
    }

    /// Whether a caller with the Gateway's token may also have its secrets.
    pub(crate) fn has_proof(&self, peer: &Peer, gateway: &str) -> bool {
        !self.sources.tokens_are_in_configs || peer.namespace.as_deref() == gateway.split('/').next()
    }

    /// A fault that every request meets is logged only now and then.
    pub(crate) fn may_log(&self, fault: Fault) -> bool {
        let mut last_logged = self.last_logged.lock().unwrap_or_else(PoisonError::into_inner);
        if last_logged.get(&fault).is_some_and(|time| time.elapsed() <= LOG_PERIOD) {
            return false;
        }
        last_logged.insert(fault, Instant::now());
        true
    }
}
