//! The hub's HTTP interface. Every route is a POST of JSON, with a bearer token.

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, get, post};
use axum::serve::ListenerExt;
use postern_shared::hub::{CHECK_PATH, KEYS_PATH, PODS_PATH, SYNC_PATH};
use tokio::net::TcpListener;

use crate::call::authenticate;
use crate::forward::to_the_leader;
use crate::routes::{checks, counters, keys, pods, quota};
use crate::state::Hub;

pub async fn serve(hub: Arc<Hub>, listener: TcpListener) {
    let on_any_replica =
        |route: MethodRouter<Arc<Hub>>| route.route_layer(from_fn_with_state(hub.clone(), authenticate));
    let on_the_leader = |route: MethodRouter<Arc<Hub>>| {
        on_any_replica(route.route_layer(from_fn_with_state(hub.clone(), to_the_leader)))
    };
    let router = Router::new()
        .route("/healthz", get("ok\n"))
        // These two need no leader, so no credential takes a second hop.
        .route(CHECK_PATH, on_any_replica(post(checks::check)))
        .route(PODS_PATH, on_any_replica(post(pods::changes)))
        .route(SYNC_PATH, on_the_leader(post(quota::sync)))
        .route(KEYS_PATH, on_the_leader(post(keys::refetch)))
        .route(counters::LIMITS_PATH, on_the_leader(post(counters::list)))
        .route(counters::RESET_PATH, on_the_leader(post(counters::reset)))
        .with_state(hub);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    axum::serve(listener, router).await.ok();
}
