//! Publishes the keys that verify wristbands, at the paths that Authorino uses. They need no token.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::state::Hub;

pub const WRISTBANDS_PATH: &str = "/wristbands";
pub(crate) const DISCOVERY_PATH: &str = "/.well-known/openid-configuration";
pub const WRISTBAND_KEYS_PATH: &str = "/.well-known/openid-connect/certs";

/// A namespace, a policy and a rule.
type Name = Path<[String; 3]>;

async fn find(hub: &Hub, Path(name): Name) -> Result<(String, Vec<Value>), StatusCode> {
    hub.sources.external_client.wristband_keys(&name.join("/")).await.ok_or(StatusCode::NOT_FOUND)
}

pub(crate) async fn discovery(State(hub): State<Arc<Hub>>, name: Name) -> Result<Json<Value>, StatusCode> {
    let (issuer, _) = find(&hub, name).await?;
    let keys_url = [issuer.trim_end_matches('/'), WRISTBAND_KEYS_PATH].concat();
    Ok(Json(json!({"issuer": issuer, "jwks_uri": keys_url})))
}

pub(crate) async fn keys(State(hub): State<Arc<Hub>>, name: Name) -> Result<Json<Value>, StatusCode> {
    match find(&hub, name).await? {
        // A verifier would take an empty set for the revocation of every key.
        (_, keys) if keys.is_empty() => Err(StatusCode::SERVICE_UNAVAILABLE),
        (_, keys) => Ok(Json(json!({"keys": keys}))),
    }
}
