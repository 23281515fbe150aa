//! Makes a check that needs another service.

use std::sync::Arc;

use axum::extract::{ConnectInfo, State};
use axum::response::Response;
use postern_shared::hub::{Answer, CHECK_PATH, CheckRequest};
use serde_json::{Map, Value as Json};

use crate::call::{Call, CallError};
use crate::mtls::Peer;
use crate::state::{Fault, Hub};

pub(crate) async fn check(
    State(hub): State<Arc<Hub>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    call: Call,
) -> Result<Response, CallError> {
    let request = call.of_gateway::<CheckRequest<Map<String, Json>>>(|request| &request.gateway)?;
    let (gateway, id, own) = (request.gateway.clone(), request.check.clone(), hub.clone());
    if hub.sources.external_client.needs_proof(&gateway, &id) && !hub.has_proof(&peer, &gateway) {
        return Err(CallError::NoIdentity);
    }
    // As a task of its own, a callback is still made if the proxy reloads and drops its connection.
    let task = tokio::spawn(async move {
        own.sources
            .external_client
            .check(own.as_ref(), &request.gateway, &request.check, request.arguments)
            .await
    });
    let reply = task.await.ok().flatten().ok_or(CallError::UnknownCheck)?;
    if let Answer::Failed(reason) = &reply.answer {
        hub.metrics.failed_checks.inc();
        if hub.may_log(Fault::Check) {
            tracing::warn!(gateway, check = id, reason, "an outside check has failed");
        }
    }
    Ok(call.signed_reply(CHECK_PATH, &reply))
}
