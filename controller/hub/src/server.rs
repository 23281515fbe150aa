//! The hub's HTTP interface. Every route under `/v1` is a POST of JSON, with a bearer token.

use std::sync::Arc;

use axum::extract::ConnectInfo;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, get, post};
use axum::serve::ListenerExt;
use axum::{Extension, Router};
use postern_shared::hub::api_keys::PATH as API_KEYS_PATH;
use postern_shared::hub::usage::REPORT_PATH;
use postern_shared::hub::{CHECK_PATH, KEYS_PATH, PODS_PATH, SECRETS_PATH, SYNC_PATH};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::call::authenticate;
use crate::forward::to_the_leader;
use crate::mtls::{MeshIdentity, MtlsListener, Peer};
use crate::routes::{
    api_keys, checks, counters, health, keys, logins, pods, quota, secrets, usage, wristbands,
};
use crate::state::Hub;

pub async fn serve(hub: Arc<Hub>, listener: TcpListener) {
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    axum::serve(listener, router(hub).layer(Extension(ConnectInfo(Peer::default())))).await.ok();
}

/// The same routes, for callers that have a certificate of the mesh's.
pub async fn serve_mtls(hub: Arc<Hub>, listener: TcpListener, identity: watch::Receiver<MeshIdentity>) {
    let listener = MtlsListener { listener, identity, handshakes: JoinSet::new() };
    axum::serve(listener, router(hub).into_make_service_with_connect_info::<Peer>()).await.ok();
}

fn router(hub: Arc<Hub>) -> Router {
    let on_any_replica =
        |route: MethodRouter<Arc<Hub>>| route.route_layer(from_fn_with_state(hub.clone(), authenticate));
    let on_the_leader = |route: MethodRouter<Arc<Hub>>| {
        on_any_replica(route.route_layer(from_fn_with_state(hub.clone(), to_the_leader)))
    };
    let of_a_wristband =
        |end: &str| [wristbands::WRISTBANDS_PATH, "/{namespace}/{policy}/{rule}", end].concat();
    Router::new()
        // These need no leader, so no credential takes a second hop.
        .route(CHECK_PATH, on_any_replica(post(checks::check)))
        .route(PODS_PATH, on_any_replica(post(pods::changes)))
        .route(API_KEYS_PATH, on_any_replica(post(api_keys::changes)))
        .route(SECRETS_PATH, on_any_replica(post(secrets::values)))
        .route(SYNC_PATH, on_the_leader(post(quota::sync)))
        .route(KEYS_PATH, on_the_leader(post(keys::refetch)))
        .route(counters::LIMITS_PATH, on_the_leader(post(counters::list)))
        .route(counters::RESET_PATH, on_the_leader(post(counters::reset)))
        .route(REPORT_PATH, on_the_leader(post(usage::report)))
        .route(usage::USAGE_PATH, on_the_leader(post(usage::query)))
        .route(usage::REFUSALS_PATH, on_the_leader(post(usage::refusals)))
        // A replica sends this to the leader itself.
        .route(logins::SHARE_PATH, on_any_replica(post(logins::share)))
        .route(&of_a_wristband(wristbands::DISCOVERY_PATH), get(wristbands::discovery))
        .route(&of_a_wristband(wristbands::WRISTBAND_KEYS_PATH), get(wristbands::keys))
        .route_layer(from_fn_with_state(hub.clone(), health::count_call))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(health::readiness))
        .route("/metrics", get(health::metrics))
        .with_state(hub)
}
