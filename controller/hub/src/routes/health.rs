//! Readiness and metrics. They need no token.

use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;

use crate::metrics::METRICS_CONTENT_TYPE;
use crate::state::{Destination, Hub};

/// A hub that can grant some quota is ready, since taking it out of service would refuse the rest too.
pub(crate) async fn readiness(State(hub): State<Arc<Hub>>) -> (StatusCode, &'static str) {
    if *hub.destination.borrow() == Destination::Nobody {
        return (StatusCode::SERVICE_UNAVAILABLE, "there is no leader\n");
    }
    let results = hub.store.probe().await;
    match results.iter().filter(|result| result.is_err()).count() {
        0 => (StatusCode::OK, "ok\n"),
        failed if failed < results.len() => (StatusCode::OK, "a shard of the store cannot be used\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the store cannot be used\n"),
    }
}

pub(crate) async fn metrics(State(hub): State<Arc<Hub>>) -> Response {
    let (mut registry, mut text) = (Registry::with_prefix("postern"), String::new());
    hub.metrics.register(&mut registry);
    // The controller has a port of its own for these.
    if !hub.sources.tokens_are_in_configs {
        hub.metrics.register_usage(&mut registry);
    }
    encode(&mut text, &registry).ok();
    ([(CONTENT_TYPE, METRICS_CONTENT_TYPE)], text).into_response()
}

pub(crate) async fn count_call(
    State(hub): State<Arc<Hub>>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Response {
    let response = next.run(request).await;
    hub.metrics.count_call(route.as_str(), response.status());
    response
}
