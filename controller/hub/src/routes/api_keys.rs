//! Gives a proxy the parts of its Gateway's tables of API keys that it lacks.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use postern_shared::hub::api_keys::{PATH, Request};

use crate::call::{Call, CallError};
use crate::state::Hub;

/// More than a config has room for.
const MAX_TABLES: usize = 4096;

pub(crate) async fn changes(State(hub): State<Arc<Hub>>, call: Call) -> Result<Response, CallError> {
    let request = call.of_gateway::<Request>(|request| &request.gateway)?;
    if request.tables.len() > MAX_TABLES {
        return Err(CallError::OutOfRange);
    }
    Ok(call.signed_bytes(PATH, &hub.sources.key_tables.answer(&request).await))
}
