//! Tells a proxy which namespace each pod's address is in.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use postern_shared::hub::{MAX_ASKS, PODS_PATH, PodsRequest};

use crate::call::{Call, CallError};
use crate::state::Hub;

pub(crate) async fn changes(State(hub): State<Arc<Hub>>, call: Call) -> Result<Response, CallError> {
    let request = call.of_gateway::<PodsRequest>(|request| &request.gateway)?;
    if request.ask.len() > MAX_ASKS {
        return Err(CallError::OutOfRange);
    }
    let reply = hub.sources.pods.answer(&request).await.ok_or(CallError::NoPods)?;
    Ok(call.signed_reply(PODS_PATH, &reply))
}
