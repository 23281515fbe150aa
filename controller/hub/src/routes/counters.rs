//! Lets the operator list a Gateway's counters, and reset one.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};

use crate::call::{Call, CallError, store_unavailable};
use crate::state::Hub;
use crate::store::Counter;

pub const LIMITS_PATH: &str = "/v1/limits";
pub const RESET_PATH: &str = "/v1/limits/reset";
const MAX_LISTED: usize = 1_000;

#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub gateway: String,
    pub count: usize,
    /// Text that the label must have, in any case.
    #[serde(default)]
    pub search: String,
}

#[derive(Serialize, Deserialize)]
pub struct Reset {
    pub gateway: String,
    pub id: String,
}

pub(crate) async fn list(State(hub): State<Arc<Hub>>, call: Call) -> Result<Json<Vec<Counter>>, CallError> {
    let listing: Listing = call.of_operator()?;
    let (gateway, search) = (&listing.gateway, listing.search.to_lowercase());
    let counters = async {
        let mut counters = hub.store.most_used(gateway, listing.count.min(MAX_LISTED), &search).await?;
        let buckets: Vec<&str> = counters.iter().map(Counter::bucket).collect();
        let counts = hub.store.refused_by(gateway, &buckets).await?;
        for (counter, refused) in counters.iter_mut().zip(counts) {
            counter.refused = refused;
        }
        Ok(Json(counters))
    };
    counters.await.map_err(|error| store_unavailable(&hub, &error))
}

pub(crate) async fn reset(State(hub): State<Arc<Hub>>, call: Call) -> Result<Json<()>, CallError> {
    let Reset { gateway, id } = call.of_operator()?;
    let is_id = id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    if is_id && hub.store.reset(&gateway, &id).await.map_err(|error| store_unavailable(&hub, &error))? {
        Ok(Json(()))
    } else {
        Err(CallError::UnknownCounter)
    }
}
