//! The hub that each controller replica has, and what it hears from the proxies.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use postern_api::ObjectKey;
use postern_compiler::HubAddress;
use postern_hub::{Address, Credentials, Destination, Hub, StoreSettings};
use postern_shared::config::ProxyKind;
use postern_shared::hub::REPORT_PERIOD_MS;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::client::KubeClient;
use crate::hub_mtls::{MTLS_PORT, MtlsSettings};
use crate::leader::LeaseHandle;
use crate::store::Store;

const POLL_PERIOD: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct HubSettings {
    pub listen: SocketAddr,
    /// `host:port` of the Service in front of all replicas.
    pub service: String,
    /// This replica's own address, for the others.
    pub advertise: Option<IpAddr>,
    /// The name of a headless Service over the replicas.
    pub peer_service: Option<String>,
    pub store: StoreSettings,
    /// The mesh encrypts the way from the proxies.
    pub mesh_tls: bool,
    pub mtls: Option<MtlsSettings>,
}

/// The revisions that each Gateway's live proxies serve. A Gateway is absent while that is not known.
pub(super) type ProxyRevisions = BTreeMap<ObjectKey, BTreeSet<String>>;

impl HubSettings {
    pub(super) fn host(&self) -> &str {
        postern_shared::hostname::without_port(&self.service)
    }

    /// Names the settings that can keep a proxy from the hub, and that Postern cannot write.
    /// `obstacle` is why the Gateway's namespace has no reference to the hub.
    pub(super) fn silence_hint(&self, proxy: ProxyKind, obstacle: Option<String>) -> String {
        if proxy == ProxyKind::EnvoyGateway {
            return format!(
                "The bootstrap of the Gateway's EnvoyProxy must add the cluster {} for {}. `postern doctor` checks that",
                postern_shared::hub::STATIC_CLUSTER,
                self.service
            );
        }
        let mut hint = format!(
            "Istio's `discoverySelectors` must select the namespace of {}, and the chart's `hub.networkPolicy.from` must admit the gateway's pods.",
            self.host()
        );
        if let Some(obstacle) = obstacle {
            let case = if proxy == ProxyKind::Waypoint {
                "On a waypoint"
            } else {
                "With PILOT_FILTER_GATEWAY_CLUSTER_CONFIG"
            };
            hint += &format!(" {case}, an EnvoyFilter must refer to the hub, but {obstacle}.");
        }
        hint + " `postern doctor` checks these"
    }

    pub(super) fn advertised(&self) -> Option<SocketAddr> {
        self.advertise.map(|address| SocketAddr::new(address, self.listen.port()))
    }

    /// Envoy's name for a port of the hub's Service.
    fn cluster(&self, port: impl std::fmt::Display) -> String {
        format!("outbound|{port}||{}", self.host())
    }

    pub(super) fn address(&self, credentials: Arc<Credentials>, uses_mtls: bool) -> Result<Address> {
        let (host, port) = self.service.rsplit_once(':').context("--hub-service must be HOST:PORT")?;
        Ok(Address {
            cluster: self.cluster(port),
            mtls_cluster: uses_mtls.then(|| self.cluster(MTLS_PORT)),
            authority: self.service.clone(),
            credentials,
            token_in_environment: false,
            confidential: self.mesh_tls || postern_hub::is_loopback(host),
        })
    }
}

/// Keeps `address` in step with the hub's secret, and with whether its port for mTLS is in use.
pub(super) async fn keep_address(
    settings: HubSettings,
    mut credentials: watch::Receiver<Arc<Credentials>>,
    mut uses_mtls: watch::Receiver<bool>,
    address: watch::Sender<Option<HubAddress>>,
) {
    loop {
        tokio::select! {
            Ok(()) = credentials.changed() => {}
            Ok(()) = uses_mtls.changed() => {}
            else => std::future::pending().await,
        }
        let current = settings.address(credentials.borrow().clone(), *uses_mtls.borrow());
        address.send_replace(current.ok().as_ref().map(Address::for_compiler));
    }
}

/// Without a shared store, only the leader's hub may count. If the API server is down, nothing changes.
pub(super) async fn watch_leader(
    cluster: KubeClient,
    handle: LeaseHandle,
    hub: Arc<Hub>,
    peer_service: Option<String>,
) {
    loop {
        if let Ok(holder) = handle.holder(&cluster).await {
            let destination = match holder.rsplit_once('@') {
                _ if holder == handle.identity => Destination::Here,
                Some((_, address)) => {
                    Destination::Leader { address: address.to_owned(), service: peer_service.clone() }
                }
                None => Destination::Nobody,
            };
            let has_changed = hub
                .destination
                .send_if_modified(|current| std::mem::replace(current, destination.clone()) != destination);
            if has_changed && destination == Destination::Here {
                tracing::info!(
                    "this replica now keeps the counts; with no store, the last leader's are lost"
                );
            }
        }
        sleep(POLL_PERIOD).await;
    }
}

/// A hub that has just begun to listen, or whose store has just come back, has not heard from everyone yet.
pub(super) async fn watch_proxy_revisions(
    hub: Arc<Hub>,
    store: Arc<Store>,
    proxy_revisions: watch::Sender<ProxyRevisions>,
) {
    let mut listening_since = Instant::now();
    loop {
        let mut heard = ProxyRevisions::new();
        for gateway in store.configured_gateways() {
            match hub.store.revisions(&gateway.path(), None).await {
                Ok(revisions) => drop(heard.insert(gateway, revisions.into_iter().collect())),
                Err(_) => listening_since = Instant::now(),
            }
        }
        if *hub.destination.borrow() != Destination::Here {
            listening_since = Instant::now();
        }
        if listening_since.elapsed() < Duration::from_millis(REPORT_PERIOD_MS) + 2 * POLL_PERIOD {
            heard.clear();
        }
        proxy_revisions.send_if_modified(|current| std::mem::replace(current, heard.clone()) != heard);
        sleep(POLL_PERIOD).await;
    }
}
