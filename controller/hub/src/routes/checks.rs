//! Makes a check that needs another service.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use postern_shared::hub::{Answer, CHECK_PATH, CheckRequest};
use serde_json::{Map, Value as Json};

use crate::call::{Call, CallError};
use crate::state::{Fault, Hub};

pub(crate) async fn check(State(hub): State<Arc<Hub>>, call: Call) -> Result<Response, CallError> {
    let request = call.of_gateway::<CheckRequest<Map<String, Json>>>(|request| &request.gateway)?;
    let external_client = hub.sources.external_client.clone();
    let (gateway, id) = (request.gateway.clone(), request.check.clone());
    // As a task of its own, a callback is still made if the proxy reloads and drops its connection.
    let task = tokio::spawn(async move {
        external_client.check(&request.gateway, &request.check, request.arguments).await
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
