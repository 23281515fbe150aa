//! Health, readiness and metrics.

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::store::{Health, Store};

type Labels<const N: usize> = [(&'static str, String); N];

pub(super) struct Metrics {
    pub(super) leader: Gauge,
    pub(super) reconcile_seconds: Histogram,
    pub(super) config_bytes: Family<Labels<1>, Gauge>,
    pub(super) namespaces_over_budget: Family<Labels<1>, Gauge>,
    pub(super) served_keys: Family<Labels<1>, Gauge>,
    pub(super) failing_issuers: Gauge,
    pub(super) pending_statuses: Gauge,
    writes: Family<Labels<2>, Counter>,
    /// It is set once the hub has started.
    pub(super) hub: OnceLock<postern_hub::Metrics>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            leader: Gauge::default(),
            reconcile_seconds: Histogram::new(exponential_buckets(0.005, 2.0, 12)),
            config_bytes: Family::default(),
            namespaces_over_budget: Family::default(),
            served_keys: Family::default(),
            failing_issuers: Gauge::default(),
            pending_statuses: Gauge::default(),
            writes: Family::default(),
            hub: OnceLock::new(),
        }
    }
}

impl Metrics {
    pub(super) fn count_write(&self, what: &str, succeeded: bool) {
        let result = if succeeded { "ok" } else { "failed" };
        self.writes.get_or_create(&[("what", what.to_owned()), ("result", result.to_owned())]).inc();
    }

    fn text(&self, store: &Store) -> String {
        let sources = Family::<Labels<2>, Gauge>::default();
        for (source, health) in store.health() {
            let state = match health {
                Health::Unknown => "starting",
                Health::Missing => "missing",
                Health::Synced(..) => "synced",
                Health::Stale => "stale",
            };
            sources
                .get_or_create(&[("resource", source.kind.resource_name()), ("state", state.to_owned())])
                .inc();
        }
        let mut registry = Registry::with_prefix("postern");
        registry.register("leader", "Whether this replica holds the lease", self.leader.clone());
        registry.register("watches", "Watches, by resource and state", sources);
        registry.register(
            "reconcile_seconds",
            "Time to compile and write the configs",
            self.reconcile_seconds.clone(),
        );
        registry.register("config_bytes", "The size of each Gateway's config", self.config_bytes.clone());
        registry.register(
            "namespaces_over_budget",
            "Namespaces whose routes are closed for their size",
            self.namespaces_over_budget.clone(),
        );
        registry.register(
            "served_keys",
            "API keys that the hub serves to each Gateway",
            self.served_keys.clone(),
        );
        registry.register(
            "failing_issuers",
            "Key sets whose last fetch failed",
            self.failing_issuers.clone(),
        );
        registry.register(
            "pending_statuses",
            "Statuses that are still to be written",
            self.pending_statuses.clone(),
        );
        registry.register("writes", "Writes to the API server", self.writes.clone());
        if let Some(hub) = self.hub.get() {
            hub.register(&mut registry);
            hub.register_usage(&mut registry);
        }
        let mut text = String::new();
        encode(&mut text, &registry).ok();
        text
    }
}

pub(super) async fn serve(listener: TcpListener, store: Arc<Store>, metrics: Arc<Metrics>) {
    let watched = store.clone();
    let readiness = async move || {
        let waiting = watched
            .health()
            .into_iter()
            .filter(|(source, health)| *health == Health::Unknown && source.is_essential());
        match waiting.map(|(source, _)| format!("waiting for {source}\n")).collect::<String>() {
            nothing if nothing.is_empty() => (StatusCode::OK, "ok\n".to_owned()),
            reasons => (StatusCode::SERVICE_UNAVAILABLE, reasons),
        }
    };
    let exposition =
        async move || ([("content-type", postern_hub::METRICS_CONTENT_TYPE)], metrics.text(&store));
    let router = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(exposition));
    axum::serve(listener, router).await.ok();
}
