//! Fetches an issuer's keys again, for a proxy that has seen a token with an unknown key.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use postern_shared::hub::{KeysReply, KeysRequest};
use serde_json::json;

use crate::call::{Call, CallError};
use crate::state::Hub;

pub(crate) async fn refetch(State(hub): State<Arc<Hub>>, call: Call) -> Result<Json<KeysReply>, CallError> {
    let request = call.of_gateway::<KeysRequest>(|request| &request.gateway)?;
    let keys = json!(hub.sources.keys.refetch(&request.gateway, &request.origin).await).to_string();
    Ok(Json(KeysReply { signature: call.signer.sign(request.signed_text(&keys)), keys }))
}
