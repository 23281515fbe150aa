//! The default backend of `postern run`: it answers with what it received.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use axum::extract::Request;
use axum::{Json, Router};
use serde_json::json;
use tokio::net::TcpListener;

/// Envoy's route tells the echo which Service it stands in for.
pub(super) const BACKEND_HEADER: &str = "x-postern-echo-backend";

const MAX_BODY_BYTES: usize = 64 * 1024 * 1024;

/// Serves on loopback until the runtime ends.
pub async fn serve_echo() -> std::io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, Router::new().fallback(echo)).into_future());
    Ok(address)
}

async fn echo(request: Request) -> Json<serde_json::Value> {
    let (request, body) = request.into_parts();
    // Answering before the body has arrived would make Envoy reset the upload.
    axum::body::to_bytes(body, MAX_BODY_BYTES).await.ok();
    let mut headers: BTreeMap<&str, String> = BTreeMap::new();
    for (name, value) in &request.headers {
        let value = String::from_utf8_lossy(value.as_bytes());
        headers
            .entry(name.as_str())
            .and_modify(|joined| joined.extend([",", &value]))
            .or_insert_with(|| value.into_owned());
    }
    let (backend, path) =
        (headers.remove(BACKEND_HEADER), request.uri.path_and_query().map(|path| path.as_str()));
    Json(json!({"backend": backend, "method": request.method.as_str(), "path": path, "headers": headers}))
}
