//! The controller: watches the API server, compiles, and writes WasmPlugins and statuses.
//!
//! ```text
//! watch (one task a source) ─► Store ─► reconcile: compile ─► delivery ─► WasmPlugins
//!                                ▲                   └─► report ─► status_writer ─► statuses, Events
//!                     jwks ──────┘                   (and provisioner ─► Tenants' ListenerSets, NetworkPolicies)
//! pods ─► hub        image_watch ─► delivery        hub_reference ─► EnvoyFilters
//! ```
//!
//! Every replica watches and compiles, and only the holder of the lease writes.

mod affected;
mod client;
mod delivery;
pub(crate) mod doctor;
mod generated;
mod hub;
mod hub_reference;
mod image_watch;
mod layout;
mod leader;
mod live;
mod operations;
mod plugin;
mod pods;
mod provisioner;
mod reconcile;
mod report;
mod rollout;
mod source;
mod status_writer;
mod store;
mod watch;
mod workload;

pub(crate) use client::Cluster;
pub(crate) use hub::HubSettings;
pub(crate) use live::read_snapshot;
pub(crate) use source::Selection;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use tokio::task::JoinSet;

use crate::api::envoy_filter::ENVOY_FILTER;
use crate::compile::Options;
use crate::hub::{Destination, Hub, Pods, Sources};
use crate::jwks::{Allowed, Fetcher, Refresher};
use crate::outside::Checker;
use crate::wasm_plugin::ModuleSource;
use image_watch::ImageWatch;
use leader::Election;
use operations::Metrics;
use reconcile::Reconciler;
use source::Source;
use store::Store;

pub(crate) struct Settings {
    pub(crate) selection: Selection,
    pub(crate) options: Options,
    pub(crate) module: ModuleSource,
    pub(crate) allowed_fetches: Vec<Allowed>,
    /// For the lease. Absent: the client's own.
    pub(crate) namespace: Option<String>,
    pub(crate) lease_seconds: u64,
    /// For health, readiness and metrics.
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) hub: Option<HubSettings>,
}

/// Runs until `shutdown`, and then hands the lease on.
pub(crate) async fn run(mut settings: Settings, shutdown: impl Future<Output = ()>) -> Result<()> {
    let cluster = Cluster::connect().await?;
    let images = ImageWatch::start(cluster.clone(), settings.module.clone());
    let mut sources = settings.selection.sources();
    if settings.hub.is_some() {
        sources.push(Source { kind: &ENVOY_FILTER, namespace: None });
    }
    let (store, metrics) = (Arc::new(Store::new(sources.clone())), Arc::new(Metrics::default()));
    let mut tasks = JoinSet::new();
    if let Some(address) = settings.listen {
        tasks.spawn(operations::serve(listen(address).await?, store.clone(), metrics.clone()));
    }
    for source in sources {
        tasks.spawn(watch::follow(cluster.clone(), source, store.clone()));
    }
    let namespace = settings.namespace.clone().unwrap_or_else(|| cluster.0.default_namespace().to_owned());
    let mut shutdown = std::pin::pin!(shutdown);
    if let Some(hub) = &settings.hub {
        tokio::select! {
            address = hub.address(&cluster, &namespace) => settings.options.hub = Some(address?),
            () = &mut shutdown => return Ok(()),
        }
    }
    let election = Election::start(
        &cluster,
        &namespace,
        settings.lease_seconds,
        settings.hub.as_ref().and_then(HubSettings::advertised),
    );
    let (statuses, wanted_statuses) = tokio::sync::watch::channel(Arc::default());
    tasks.spawn(status_writer::keep_current(
        cluster.clone(),
        store.clone(),
        wanted_statuses,
        metrics.clone(),
    ));

    let fetcher = Fetcher::guarded(settings.allowed_fetches.clone());
    let (refresher, checker, pods) =
        (Refresher::new(fetcher.clone()), Arc::new(Checker::new(fetcher)), Pods::default());
    let needs_pods = Arc::new(tokio::sync::Notify::new());
    let (heard, fleets) = tokio::sync::watch::channel(hub::Fleets::new());
    if let Some((stated, address)) = settings.hub.as_ref().zip(settings.options.hub.as_ref()) {
        let hub = Hub::new(
            crate::hub::Store::open(stated.store.as_deref())?,
            address.credentials.clone(),
            Sources { keys: refresher.refetcher.clone(), pods: pods.clone(), checker: checker.clone() },
        )?;
        if !hub.store.is_shared() {
            hub.destination.send_replace(Destination::Nobody);
            tasks.spawn(hub::follow_leader(
                cluster.clone(),
                election.seat.clone(),
                hub.clone(),
                stated.peer_service.clone(),
            ));
        }
        tasks.spawn(pods::follow(cluster.clone(), pods, needs_pods.clone()));
        tasks.spawn(hub::follow_fleets(hub.clone(), store.clone(), heard));
        tasks.spawn(hub.serve(listen(stated.listen).await?));
    }
    let reconciler = Reconciler {
        cluster,
        store,
        metrics,
        settings: &settings,
        election: &election,
        refresher,
        images,
        statuses,
        fleets,
        checker,
        needs_pods,
    };
    let result = tokio::select! {
        () = reconciler.run() => Ok(()),
        // No task ends by itself, and going on without one would leave something stale for good.
        ended = tasks.join_next() => Err(anyhow::anyhow!("a task has stopped: {ended:?}")),
        () = shutdown => Ok(()),
    };
    tracing::info!("shutting down");
    tasks.shutdown().await;
    election.resign().await;
    result
}

async fn listen(address: SocketAddr) -> Result<tokio::net::TcpListener> {
    tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}
