//! Leases quota to a replica, and hears which config it serves.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use postern_api::spec::MAX_LIMIT;
use postern_shared::hub::{LeaseRequest, MAX_ASKS, MAX_LABEL_BYTES, Sync, SyncReply};

use crate::call::{Call, CallError, store_unavailable};
use crate::state::Hub;
use crate::store::Report;

const MAX_NAME_BYTES: usize = 64;
const MAX_WINDOW_MS: u64 = i64::MAX as u64 / 1_000_000;

pub(crate) async fn sync(State(hub): State<Arc<Hub>>, call: Call) -> Result<Json<SyncReply>, CallError> {
    let sync = call.of_gateway::<Sync>(|sync| &sync.gateway)?;
    let is_in_range = (1..=MAX_LIMIT as u64).contains(&sync.sequence)
        && sync.asks.len() <= MAX_ASKS
        && sync.asks.iter().all(is_valid);
    if !is_in_range || !is_name(&sync.replica) || !sync.revision.as_deref().is_none_or(is_name) {
        return Err(CallError::OutOfRange);
    }
    let mut replicas = None;
    if let Some(revision) = &sync.revision {
        let live =
            hub.store.revisions(&sync.gateway, Some(Report { replica: &sync.replica, revision })).await;
        replicas = Some(live.map_err(|error| store_unavailable(&hub, &error))?.len() as u64);
    }
    let grants = hub.store.settle(&sync).await.map_err(|error| store_unavailable(&hub, &error))?;
    Ok(Json(SyncReply { grants, replicas }))
}

fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Numbers stay where the store's scripts, which have only doubles, are exact.
fn is_valid(ask: &LeaseRequest) -> bool {
    let (returned, window) = ask.give_back.unwrap_or_default();
    ask.bucket.len() == 32
        && ask.bucket.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        && ask.label.len() <= MAX_LABEL_BYTES
        && !ask.label.contains(char::is_control)
        && (1..=MAX_WINDOW_MS).contains(&ask.window_ms)
        && ask.need <= ask.want
        && [ask.limit, ask.want, returned, window].iter().all(|number| *number <= MAX_LIMIT as u64)
}
