//! What the hub counts.

use axum::http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use crate::usage::UsageMetrics;

pub const METRICS_CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Clones share their counts.
#[derive(Clone, Default)]
pub struct Metrics {
    calls: Family<[(&'static str, String); 2], Counter>,
    pub(crate) lease_requests: Counter,
    pub(crate) evicted_buckets: Counter,
    pub(crate) store_errors: Counter,
    pub(crate) failed_checks: Counter,
    pub(crate) usage: UsageMetrics,
}

impl Metrics {
    pub(crate) fn count_call(&self, route: &str, status: StatusCode) {
        self.calls
            .get_or_create(&[("route", route.to_owned()), ("status", status.as_str().to_owned())])
            .inc();
    }

    /// These name routes and subjects, so a port that tenants can reach does not serve them.
    pub fn register_usage(&self, registry: &mut Registry) {
        registry.register_collector(Box::new(self.usage.clone()));
    }

    /// Anyone who can reach the hub can read these, so they name no Gateway and no tenant.
    pub fn register(&self, registry: &mut Registry) {
        let registry = registry.sub_registry_with_prefix("hub");
        registry.register("calls", "Calls to the hub, by route and status", self.calls.clone());
        for (name, help, counter) in [
            ("lease_requests", "Buckets that proxies have asked about", &self.lease_requests),
            ("evicted_buckets", "Live buckets that were forgotten to make room", &self.evicted_buckets),
            ("store_errors", "Commands that the store has not carried out", &self.store_errors),
            ("failed_checks", "Checks with other services that got no answer", &self.failed_checks),
        ] {
            registry.register(name, help, counter.clone());
        }
    }
}
