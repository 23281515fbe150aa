//! The controller: watches the API server, compiles, and writes WasmPlugins and statuses.
//!
//! ```text
//! watch (one task a source) ─► Store ─► reconcile: compile ─► delivery ─► WasmPlugins
//!                                ▲                   └─► report ─► status_writer ─► statuses, Events
//!                     jwks ──────┘
//! ```
//!
//! Every replica watches and compiles, and only the holder of the lease writes.

mod affected;
mod client;
mod delivery;
mod leader;
mod live;
mod operations;
mod plugin;
mod reconcile;
mod report;
mod source;
mod status_writer;
mod store;
mod watch;

pub(crate) use live::read_snapshot;
pub(crate) use source::Selection;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use tokio::task::JoinSet;

use crate::compile::Options;
use crate::jwks::{Allowed, Fetcher, Refresher};
use crate::wasm_plugin::ModuleSource;
use client::Cluster;
use leader::Election;
use operations::Metrics;
use reconcile::Reconciler;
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
}

/// Runs until `shutdown`, and then hands the lease on.
pub(crate) async fn run(settings: Settings, shutdown: impl Future<Output = ()>) -> Result<()> {
    let cluster = Cluster::connect().await?;
    let sources = settings.selection.sources();
    let (store, metrics) = (Arc::new(Store::new(sources.clone())), Arc::new(Metrics::default()));
    let mut tasks = JoinSet::new();
    if let Some(address) = settings.listen {
        let listener = tokio::net::TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        tasks.spawn(operations::serve(listener, store.clone(), metrics.clone()));
    }
    for source in sources {
        tasks.spawn(watch::follow(cluster.clone(), source, store.clone()));
    }
    let election = Election::start(&cluster, settings.namespace.as_deref(), settings.lease_seconds);
    let (statuses, wanted_statuses) = tokio::sync::watch::channel(Arc::default());
    tasks.spawn(status_writer::keep_current(
        cluster.clone(),
        store.clone(),
        wanted_statuses,
        metrics.clone(),
    ));

    let refresher = Refresher::new(Fetcher::guarded(settings.allowed_fetches.clone()));
    let reconciler =
        Reconciler { cluster, store, metrics, settings: &settings, election: &election, refresher, statuses };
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
