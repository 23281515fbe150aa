//! The controller: watches the API server, compiles, and writes WasmPlugins and statuses.
//!
//! ```text
//! watch (one task a source) ─► Store ─► reconcile: compile ─► delivery ─► WasmPlugins
//!                                ▲                   └─► report ─► status_writer ─► statuses, Events
//!                     jwks ──────┘                   (and provisioner ─► what Tenants, TLS and DNS policies ask for)
//! pods ─► hub        image_watch ─► delivery        hub_reference ─► EnvoyFilters        admission ◄─ API server
//! ```
//!
//! Every replica watches and compiles, and only the holder of the lease writes.

mod admin;
mod admission;
mod affected;
mod client;
mod delivery;
mod desired;
pub mod doctor;
mod hub;
mod hub_mtls;
mod hub_reference;
mod hub_secret;
mod image_watch;
pub mod key_sets;
mod leader;
mod live;
mod plugin;
mod pods;
mod provisioner;
mod reconcile;
mod report;
mod reviews;
mod rollout;
mod settings;
mod source;
mod status_writer;
mod store;
mod unseen_writes;
mod watch;
mod workload;
mod writer;

pub use admission::WebhookSettings;
pub use hub::HubSettings;
pub use hub_mtls::MtlsSettings;
pub use hub_secret::read_hub_secret;
pub use live::read_snapshot;
pub use reviews::kubernetes_api;
pub use settings::Settings;
pub use source::Selection;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use postern_api::kinds::ENVOY_FILTER;
use postern_hub::{Destination, Hub, KeyTables, KnownGateways, Pods, Sources};
use postern_outbound::external::ExternalClient;
use postern_outbound::http::HttpClient;
use postern_outbound::jwks::Refresher;
use tokio::task::JoinSet;

use admin::Metrics;
use client::KubeClient;
use delivery::wasm_plugin::WasmPlugins;
use hub_mtls::HubMtls;
use hub_secret::HubSecret;
use image_watch::ImageWatch;
use leader::Election;
use reconcile::Reconciler;
use source::Source;
use store::Store;
use writer::Writer;

/// Runs until `shutdown`, and then hands the lease on.
pub async fn run(settings: Settings, shutdown: impl Future<Output = ()>) -> Result<()> {
    let cluster = KubeClient::connect().await?;
    let images = ImageWatch::start(cluster.clone(), settings.module.clone());
    let mut sources = settings.selection.sources();
    if settings.hub.is_some() {
        sources.extend(
            hub_reference::NAMES.map(|name| Source { name: Some(name), ..Source::all(&ENVOY_FILTER) }),
        );
    }
    let (store, metrics) = (Arc::new(Store::new(sources.clone())), Arc::new(Metrics::default()));
    let mut tasks = JoinSet::new();
    if let Some(address) = settings.listen {
        tasks.spawn(admin::serve(listen(address).await?, store.clone(), metrics.clone()));
    }
    for source in sources {
        tasks.spawn(watch::run(cluster.clone(), source, store.clone()));
    }
    let namespace = settings.namespace.clone().unwrap_or_else(|| cluster.0.default_namespace().to_owned());
    if let Some(webhook) = settings.webhook.clone() {
        let reviewer = admission::Reviewer::new(store.clone(), settings.options.clone());
        tasks.spawn(admission::run(webhook, cluster.clone(), namespace.clone(), reviewer));
    }
    let mut shutdown = std::pin::pin!(shutdown);
    let mtls = settings.hub.as_ref().and_then(|hub| {
        let (settings, host) = (hub.mtls.clone()?, hub.host().to_owned());
        Some(HubMtls { settings, cluster: cluster.clone(), namespace: namespace.clone(), host })
    });
    let (mut secret, mut uses_mtls) = (None, false);
    if settings.hub.is_some() {
        let read_state = async {
            secret = Some(HubSecret::load(&cluster, &namespace).await);
            if let Some(mtls) = &mtls {
                uses_mtls = mtls.is_in_use().await;
            }
        };
        tokio::select! {
            () = read_state => {}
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

    let http = HttpClient::guarded(settings.allowed_fetches.clone());
    let (refresher, external_client, pods) = (
        Refresher::new(http.clone()),
        Arc::new(ExternalClient::new(http, kubernetes_api())),
        Pods::default(),
    );
    let needs_pods = Arc::new(tokio::sync::Notify::new());
    let (heard, proxy_revisions) = tokio::sync::watch::channel(hub::ProxyRevisions::new());
    let gateways = KnownGateways::default();
    let (key_tables, hub_address) = (KeyTables::default(), tokio::sync::watch::Sender::new(None));
    if let Some((stated, secret)) = settings.hub.as_ref().zip(secret) {
        let credentials = secret.credentials()?;
        hub_address.send_replace(Some(stated.address(credentials[0].clone(), uses_mtls)?.for_compiler()));
        let (published, current) = tokio::sync::watch::channel(credentials[0].clone());
        let (is_in_use, uses_mtls) = tokio::sync::watch::channel(uses_mtls);
        tasks.spawn(hub::keep_address(stated.clone(), current, uses_mtls, hub_address.clone()));
        let hub = Hub::new(
            postern_hub::open_store(&stated.store)?,
            credentials,
            Sources {
                keys: refresher.refetcher.clone(),
                pods: pods.clone(),
                key_tables: key_tables.clone(),
                gateways: gateways.clone(),
                tokens_are_in_configs: true,
                external_client: external_client.clone(),
            },
        )?;
        metrics.hub.get_or_init(|| hub.metrics.clone());
        if !hub.store.is_shared() {
            hub.destination.send_replace(Destination::Nobody);
            tasks.spawn(hub::watch_leader(
                cluster.clone(),
                election.handle.clone(),
                hub.clone(),
                stated.peer_service.clone(),
            ));
        }
        tasks.spawn(secret.follow(cluster.clone(), namespace.clone(), hub.clone(), published));
        if let Some(mtls) = mtls {
            tasks.spawn(mtls.run(hub.clone(), is_in_use));
        }
        tasks.spawn(pods::run(cluster.clone(), pods, needs_pods.clone()));
        tasks.spawn(hub::watch_proxy_revisions(hub.clone(), store.clone(), heard));
        tasks.spawn(postern_hub::serve(hub, listen(stated.listen).await?));
    }
    let reconciler = Reconciler {
        writer: Writer { cluster, election: &election, metrics },
        target: WasmPlugins::new(settings.module.clone(), settings.carrier),
        store,
        settings: &settings,
        refresher,
        images,
        statuses,
        proxy_revisions,
        external_client,
        needs_pods,
        key_tables,
        gateways,
        hub_address: hub_address.subscribe(),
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
