//! Passes a call on to the leader, where each hub keeps its own state in memory.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use postern_shared::hub::PUBLIC_KEY_HEADER;

use crate::call::{Call, CallError};
use crate::state::{Destination, Hub};

/// Keeps a call from going round between two replicas that each take the other for the leader.
const FORWARDED_HEADER: &str = "x-postern-forwarded";

pub(crate) async fn to_the_leader(
    State(hub): State<Arc<Hub>>,
    call: Call,
    request: Request,
    next: Next,
) -> Result<Response, CallError> {
    let destination = hub.destination.borrow().clone();
    let (address, service) = match destination {
        Destination::Here => return Ok(next.run(request).await),
        Destination::Leader { address, service } if !request.headers().contains_key(FORWARDED_HEADER) => {
            (address, service)
        }
        Destination::Leader { .. } | Destination::Nobody => return Err(CallError::NoLeader),
    };
    let token = request.headers().get(AUTHORIZATION).ok_or(CallError::Unauthenticated)?;
    let forwarded = hub
        .client
        .post(format!("http://{address}{}", request.uri().path()))
        .header(HOST, service.unwrap_or(address))
        .header(AUTHORIZATION, token)
        .header(PUBLIC_KEY_HEADER, call.signer.public_key())
        .header(FORWARDED_HEADER, "1")
        .body(call.body);
    let response = forwarded.send().await.map_err(|_| CallError::NoLeader)?;
    let status = response.status();
    let content_type = if status.is_success() { "application/json" } else { "text/plain" };
    let body = response.bytes().await.map_err(|_| CallError::NoLeader)?;
    Ok((status, [(CONTENT_TYPE, content_type)], body).into_response())
}
