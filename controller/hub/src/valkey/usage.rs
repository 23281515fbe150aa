//! Usage and recent refusals in Valkey. Each key starts with `postern:1:{<gateway>/usage}:`.
//!
//! | Rest of the key | Holds |
//! |---|---|
//! | `<day>:<part>` | A hash from a row's name to its requests, tokens and cost. The part follows from the subject |
//! | `<day>:sums` | The same, summed over subjects and models |
//! | `<day>:counts` | How many rows each tenant has, and how many of each subject's name a model |
//! | `worker:<id>` | The sequence number of that worker's last report |
//! | `refusals:<route>`, `refusing` | A route's latest refusals, and the routes by the time of their last |
//! | `refused:<bucket>` | How many requests a full bucket has refused |

use std::collections::HashMap;

use anyhow::Result;
use futures::future::{BoxFuture, try_join_all};
use postern_shared::hub::usage::{Key, Refusal, Report, Totals};
use ring::digest::{SHA256, digest};
use serde_json::{Value as Json, json};

use super::{PAGE, Valkey};
use crate::usage::{
    Dimension, KEPT_DAYS, MODEL_ROWS_OF_A_SUBJECT, REFUSAL_SECONDS, REFUSALS_OF_A_ROUTE, REFUSING_ROUTES,
    Row, Tally, UsageQuery, UsageStore, WORKER_SECONDS,
};

/// One subject's usage is read without reading that of most others.
const PARTS: u8 = 64;
/// Past this many in a day, a tenant's further subjects count as one.
const ROWS_OF_A_TENANT: u64 = 1_000_000;
/// Reading leaves the store time for leases.
const PARTS_AT_ONCE: usize = 8;

fn prefix(gateway: &str) -> String {
    format!("postern:1:{{{gateway}/usage}}:")
}

fn part(subject: &str) -> u8 {
    digest(&SHA256, subject.as_bytes()).as_ref()[0] % PARTS
}

/// A row as `usage.lua` takes it.
fn argument(key: &Key, totals: Totals) -> Option<Json> {
    let (day, row) = (key.day?, Row::of(key));
    let mut json = json!({
        "day": day.to_string(),
        "part": part(row.subject).to_string(),
        "owner": key.owner.to_string(),
        "expires": ((day + KEPT_DAYS) * 86_400).to_string(),
        "name": row.name(),
        "sum": Row { subject: "", model: "", ..row }.name(),
        "among_subjects": row.among_other_subjects().name(),
        "totals": totals,
    });
    if !row.model.is_empty() {
        json["models"] = json!(format!("{} {}", key.owner, row.subject));
        json["among_models"] = json!(row.among_other_models().name());
    }
    Some(json)
}

/// The ends of the keys that a query needs, of each day's.
fn parts_for(query: &UsageQuery) -> Vec<String> {
    let needs_all =
        query.by.iter().any(|dimension| matches!(dimension, Dimension::Subject | Dimension::Model));
    match query.subject.as_deref() {
        Some(subject) if subject != postern_shared::hub::usage::OTHER_SUBJECTS => {
            vec![part(subject).to_string()]
        }
        None if !needs_all => vec!["sums".to_owned()],
        _ => (0..PARTS).map(|part| part.to_string()).collect(),
    }
}

impl Valkey {
    /// A scan may give a field twice, and the map keeps one.
    async fn read_hash(&self, key: String) -> Result<HashMap<String, String>> {
        let (mut fields, mut cursor) = (HashMap::new(), 0_u64);
        loop {
            let mut command = redis::cmd("HSCAN");
            command.arg(&key).arg(cursor).arg("COUNT").arg(PAGE);
            let page: Vec<(String, String)>;
            (cursor, page) = self.shards.send(&key, command).await?;
            fields.extend(page);
            if cursor == 0 {
                return Ok(fields);
            }
        }
    }

    async fn read_range(&self, name: &str, key: String) -> Result<Vec<String>> {
        let mut command = redis::cmd(name);
        command.arg(&key).arg(0).arg(-1);
        self.shards.send(&key, command).await
    }
}

impl UsageStore for Valkey {
    fn record<'a>(&'a self, report: &'a Report) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let bounds = json!({
                "worker_seconds": WORKER_SECONDS,
                "tenant_rows": ROWS_OF_A_TENANT,
                "model_rows": MODEL_ROWS_OF_A_SUBJECT,
                "refusals": REFUSALS_OF_A_ROUTE,
                "refusal_seconds": REFUSAL_SECONDS,
                "routes": REFUSING_ROUTES,
            });
            let rows = report.rows.iter().filter_map(|(key, totals)| argument(key, *totals)).collect();
            let refusals =
                report.refusals.iter().map(|refusal| json!([refusal.route, json!(refusal).to_string()]));
            let lists =
                [bounds, rows, refusals.collect(), json!(report.buckets)].map(|json| json.to_string());
            let prefix = prefix(&report.gateway);
            self.run(
                &self.usage,
                &[format!("{prefix}worker:{}", report.worker)],
                (&prefix, report.sequence, &lists),
            )
            .await
        })
    }

    fn read_usage<'a>(&'a self, tally: &'a mut Tally<'_>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let (prefix, parts) = (prefix(&tally.query.gateway), parts_for(tally.query));
            for day in tally.query.days.clone() {
                for some in parts.chunks(PARTS_AT_ONCE) {
                    let hashes =
                        try_join_all(some.iter().map(|part| self.read_hash(format!("{prefix}{day}:{part}"))));
                    for (name, text) in hashes.await?.into_iter().flatten() {
                        let mut numbers = text.split(' ').map(|number| number.parse().unwrap_or(u64::MAX));
                        tally.add(day, &name, std::array::from_fn(|_| numbers.next().unwrap_or(0)));
                    }
                }
            }
            Ok(())
        })
    }

    fn refusals<'a>(&'a self, gateway: &'a str) -> BoxFuture<'a, Result<Vec<Refusal>>> {
        Box::pin(async move {
            let prefix = prefix(gateway);
            let routes = self.read_range("ZRANGE", format!("{prefix}refusing")).await?;
            let lists =
                routes.iter().map(|route| self.read_range("LRANGE", format!("{prefix}refusals:{route}")));
            Ok(try_join_all(lists)
                .await?
                .iter()
                .flatten()
                .filter_map(|text| serde_json::from_str(text).ok())
                .collect())
        })
    }

    fn refused_by<'a>(&'a self, gateway: &'a str, buckets: &'a [&'a str]) -> BoxFuture<'a, Result<Vec<u64>>> {
        Box::pin(async move {
            let keys: Vec<String> =
                buckets.iter().map(|bucket| format!("{}refused:{bucket}", prefix(gateway))).collect();
            let Some(first) = keys.first() else { return Ok(Vec::new()) };
            let mut command = redis::cmd("MGET");
            command.arg(&keys);
            let counts: Vec<Option<u64>> = self.shards.send(first, command).await?;
            Ok(counts.into_iter().map(Option::unwrap_or_default).collect())
        })
    }
}
