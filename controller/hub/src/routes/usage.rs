//! Takes proxies' reports of usage, and tells the operator what they come to.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use postern_shared::hub::usage::{Key, Refusal, Report};
use serde::{Deserialize, Serialize};

use super::quota::is_name;
use crate::call::{Call, CallError, store_unavailable};
use crate::state::Hub;
use crate::usage::{KEPT_DAYS, Tally, UsageQuery, UsageReply, today};

pub const USAGE_PATH: &str = "/v1/usage";
pub const REFUSALS_PATH: &str = "/v1/usage/refusals";
/// The store's scripts have only doubles, which are exact up to here.
const MAX_NUMBER: u64 = 1 << 53;
const MAX_FULL_SECONDS: u64 = KEPT_DAYS * 86_400;

#[derive(Serialize, Deserialize)]
pub struct RefusalsQuery {
    pub gateway: String,
    pub subject: Option<String>,
    /// Text that must be in the route, the subject, the policy, the rule, the reason or the status.
    pub search: String,
    pub count: usize,
}

/// A proxy sends a report until it is taken, so what is out of range is mended and not refused.
fn mend(report: &mut Report) {
    for (Key { day, route, subject, plan, model, outcome, labels, .. }, totals) in &mut report.rows {
        *day = day.map(|day| day.min(today() + 1));
        *totals = totals.map(|number| number.min(MAX_NUMBER));
        for text in [route, subject, plan, model, outcome] {
            text.retain(|c| !c.is_control());
        }
        labels.retain(|(name, _)| postern_compiler::model::telemetry::is_label_name(name));
    }
    for refusal in &mut report.refusals {
        refusal.time_ms = refusal.time_ms.min(MAX_NUMBER);
    }
    for (_, (count, seconds)) in &mut report.buckets {
        (*count, *seconds) = ((*count).min(u32::MAX.into()), (*seconds).clamp(1, MAX_FULL_SECONDS));
    }
}

pub(crate) async fn report(State(hub): State<Arc<Hub>>, call: Call) -> Result<Json<()>, CallError> {
    let mut report = call.of_gateway::<Report>(|report| &report.gateway)?;
    if !is_name(&report.worker) || report.sequence > MAX_NUMBER {
        return Err(CallError::OutOfRange);
    }
    mend(&mut report);
    if hub.store.record(&report).await.map_err(|error| store_unavailable(&hub, &error))? {
        hub.metrics.usage.count(&report);
    }
    Ok(Json(()))
}

pub(crate) async fn query(State(hub): State<Arc<Hub>>, call: Call) -> Result<Json<UsageReply>, CallError> {
    let mut query: UsageQuery = call.of_operator()?;
    query.days = (*query.days.start()).max(today() - KEPT_DAYS)..=(*query.days.end()).min(today() + 1);
    let mut tally = Tally::new(&query);
    hub.store.read_usage(&mut tally).await.map_err(|error| store_unavailable(&hub, &error))?;
    Ok(Json(UsageReply {
        is_on: hub.sources.gateways.counts_usage(&query.gateway),
        is_stored: hub.store.is_shared(),
        rows: tally.into_rows(),
    }))
}

pub(crate) async fn refusals(
    State(hub): State<Arc<Hub>>,
    call: Call,
) -> Result<Json<Vec<Refusal>>, CallError> {
    let query: RefusalsQuery = call.of_operator()?;
    let mut refusals =
        hub.store.refusals(&query.gateway).await.map_err(|error| store_unavailable(&hub, &error))?;
    let search = query.search.to_lowercase();
    refusals.retain(|Refusal { status, route, subject, policy, rule, reason, .. }| {
        query.subject.as_ref().is_none_or(|wanted| wanted == subject)
            && [route, subject, policy, rule, reason, &status.to_string()]
                .iter()
                .any(|text| text.to_lowercase().contains(&search))
    });
    refusals.sort_by_key(|refusal| Reverse(refusal.time_ms));
    refusals.truncate(query.count);
    Ok(Json(refusals))
}
