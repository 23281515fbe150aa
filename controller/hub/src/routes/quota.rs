//! Leases quota to a replica, and hears which config it serves.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use postern_api::spec::MAX_LIMIT;
use postern_shared::hub::seats::LARGEST_SHARE;
use postern_shared::hub::{Grant, LeaseRequest, MAX_ASKS, MAX_LABEL_BYTES, Sync, SyncReply};

use crate::call::{Call, CallError, store_unavailable};
use crate::state::{Fault, Hub};
use crate::store::{Report, Settlement};

const MAX_NAME_BYTES: usize = 64;
const MAX_WINDOW_MS: u64 = i64::MAX as u64 / 1_000_000;

pub(crate) async fn sync(State(hub): State<Arc<Hub>>, call: Call) -> Result<Json<SyncReply>, CallError> {
    let mut sync = call.of_gateway::<Sync>(|sync| &sync.gateway)?;
    let is_in_range = (1..=MAX_LIMIT as u64).contains(&sync.sequence)
        && sync.asks.len() <= MAX_ASKS
        && sync.asks.iter().all(is_valid)
        && sync
            .seats
            .iter()
            .flat_map(|poll| poll.positions)
            .all(|at| at.seat.max(at.entry) < MAX_LIMIT as u64);
    if !is_in_range || !is_name(&sync.replica) || !sync.revision.as_deref().is_none_or(is_name) {
        return Err(CallError::OutOfRange);
    }
    for ask in &mut sync.asks {
        // This is charged past the limit, so sums of it must stay in range.
        ask.spent = ask.spent.min(if ask.in_flight { u32::MAX.into() } else { LARGEST_SHARE });
    }
    let report = async {
        let report = Report { replica: &sync.replica, revision: sync.revision.as_deref()? };
        Some(hub.store.revisions(&sync.gateway, Some(report)).await)
    };
    let poll = async {
        match &sync.seats {
            Some(poll) => hub.store.poll_seats(&sync, poll).await,
            None => Vec::new(),
        }
    };
    let (live, seats, Settlement { grants, evicted }) = tokio::join!(report, poll, hub.store.settle(&sync));
    hub.metrics.lease_requests.inc_by(grants.len() as u64);
    if evicted > 0 {
        let total = hub.metrics.evicted_buckets.inc_by(evicted) + evicted;
        if hub.may_log(Fault::Eviction) {
            let gateway = &sync.gateway;
            tracing::warn!(
                gateway,
                total,
                "live buckets were evicted to make room, and their counts start from zero"
            );
        }
    }

    // A shard that is down must not fail the buckets of the others.
    let tolerate = |error: anyhow::Error| {
        let failure = store_unavailable(&hub, &error);
        if sync.partial && hub.store.is_sharded() { Ok(()) } else { Err(failure) }
    };
    let mut reply = SyncReply::default();
    match live.transpose() {
        Ok(live) => reply.replicas = live.map(|revisions| revisions.len() as u64),
        Err(error) => tolerate(error)?,
    }
    for seat in seats {
        reply.seats.push(seat.map(Some).or_else(|error| tolerate(error).map(|()| None))?);
    }
    for (position, grant) in grants.into_iter().enumerate() {
        match grant {
            Ok(grant) => reply.grants.push(grant),
            Err(error) => {
                tolerate(error)?;
                reply.grants.push(Grant::default());
                reply.unavailable.push(position);
            }
        }
    }
    Ok(Json(reply))
}

pub(super) fn is_name(text: &str) -> bool {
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
        && !(ask.sliding && ask.ends_in_ms.is_some())
        && ask.spent <= ask.need
        && ask.need <= ask.want
        && [ask.limit, ask.want, ask.closed_for_ms, returned, window]
            .iter()
            .all(|number| *number <= MAX_LIMIT as u64)
}
