//! Brings statuses in line with what the last reconcile wants. It runs apart from that, so that a backlog
//! of statuses never holds up a config.

mod change;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use serde_json::{Value as Json, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::client::{Cluster, Outdated, Write, resource_version};
use super::operations::Metrics;
use super::report::{Report, Wanted};
use super::store::{Observed, Store};
use crate::api::{Object, ObjectKey, kinds};
use change::Change;

const CONCURRENT_WRITES: usize = 4;
/// After this many, look again: there may be a newer reconcile, or a policy that someone is waiting for.
const BATCH: usize = 100;
const PAUSE: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(5);

/// What was last tried on an object. The same is not sent to the same version again, unless it failed a while ago.
struct Attempt {
    resource_version: u64,
    digest: [u8; 32],
    retry_at: Option<Instant>,
}

/// What is remembered between passes, so that one edit does not cost a comparison of every status.
#[derive(Default)]
struct Backlog {
    reports: Arc<Option<Wanted>>,
    /// The objects whose status agrees with `reports`, as they were when compared.
    agreeing: HashMap<ObjectKey, Observed>,
    attempts: HashMap<ObjectKey, Attempt>,
}

pub(super) async fn keep_current(
    cluster: Cluster,
    store: Arc<Store>,
    mut wanted: watch::Receiver<Arc<Option<Wanted>>>,
    metrics: Arc<Metrics>,
) {
    let mut backlog = Backlog::default();
    loop {
        let reports = wanted.borrow_and_update().clone();
        backlog.follow(reports);
        let (batch, unchecked) = backlog.next_batch(store.statuses());
        metrics.pending_statuses.set((batch.len() + unchecked) as i64);
        if batch.is_empty() {
            let retries = backlog.attempts.values().any(|attempt| attempt.retry_at.is_some());
            tokio::select! {
                Ok(()) = wanted.changed() => {}
                () = store.status_changed.notified() => sleep(PAUSE).await,
                () = sleep(RETRY), if retries => {}
            }
            continue;
        }
        let writes =
            batch.into_iter().map(|(observed, change)| write(&cluster, &store, &metrics, observed, change));
        let writes: Vec<_> = writes.collect();
        backlog.attempts.extend(
            futures::stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await,
        );
    }
}

fn report_on<'a>(reports: &'a Option<Wanted>, key: &ObjectKey) -> Option<&'a Report> {
    reports.as_ref()?.get(key)
}

impl Backlog {
    fn follow(&mut self, reports: Arc<Option<Wanted>>) {
        if !Arc::ptr_eq(&self.reports, &reports) {
            self.agreeing.retain(|key, _| report_on(&reports, key) == report_on(&self.reports, key));
            self.attempts.retain(|key, _| report_on(&reports, key).is_some());
            self.reports = reports;
        }
    }

    /// Also how many statuses are still to be compared.
    fn next_batch(&mut self, mut all: Vec<Observed>) -> (Vec<(Observed, Change)>, usize) {
        all.retain(|observed| {
            !self.agreeing.get(&observed.object.key).is_some_and(|known| {
                Arc::ptr_eq(&known.object, &observed.object) && known.status == observed.status
            })
        });
        // From the end: policies before their targets, and the latest edits first.
        let is_target =
            |kind: &kinds::Kind| kind.group == kinds::GATEWAY.group || *kind == kinds::VIRTUAL_SERVICE;
        all.sort_by_key(|it| (!is_target(it.object.key.kind), it.resource_version));
        let mut batch = Vec::new();
        while batch.len() < BATCH
            && let Some(observed) = all.pop()
        {
            let key = &observed.object.key;
            let Some(report) = report_on(&self.reports, key) else { continue };
            let Some(change) = change::needed(&observed, report) else {
                self.attempts.remove(key);
                self.agreeing.insert(key.clone(), observed);
                continue;
            };
            let is_repeat = self.attempts.get(key).is_some_and(|attempt| {
                (attempt.resource_version, attempt.digest) == (observed.resource_version, change.digest)
                    && attempt.retry_at.is_none_or(|time| Instant::now() < time)
            });
            if !is_repeat {
                batch.push((observed, change));
            }
        }
        (batch, all.len())
    }
}

async fn write(
    cluster: &Cluster,
    store: &Store,
    metrics: &Metrics,
    observed: Observed,
    change: Change,
) -> (ObjectKey, Attempt) {
    let (object, now) = (&observed.object, jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string());
    let mut body = object.key.skeleton();
    body["apiVersion"] = json!(object.api_version);
    body["metadata"]["resourceVersion"] = json!(observed.resource_version.to_string());
    body["status"] = change.status_at(&now);
    let version = object.api_version.rsplit('/').next().unwrap_or_default();
    let result = cluster
        .write_status(
            &object.key,
            version,
            if change.is_shared_list { Write::Merge(&body) } else { Write::Apply(&body) },
        )
        .await;
    metrics.count_write("status", result.is_ok());

    let mut attempt =
        Attempt { resource_version: observed.resource_version, digest: change.digest, retry_at: None };
    match result {
        Ok(mut written) => {
            attempt.resource_version = resource_version(&written);
            store.put_status(&object.key, attempt.resource_version, written["status"].take());
            if let Some(condition) = &change.news {
                let namespace = if object.key.kind.namespaced { &object.key.namespace } else { "default" };
                metrics.count_write(
                    "event",
                    cluster.create(&kinds::EVENT, namespace, event(object, condition, &now)).await.is_ok(),
                );
            }
        }
        Err(error) => {
            if !error.is::<Outdated>() {
                tracing::warn!(object = %object.key, "cannot write the status: {error:#}");
            }
            attempt.retry_at = Some(Instant::now() + RETRY);
        }
    }
    (object.key.clone(), attempt)
}

fn event(object: &Object, condition: &Json, now: &str) -> Json {
    let key = &object.key;
    let is_good = (condition["status"] == "True") != (condition["type"] == "Warning")
        || condition["reason"] == "DryRun";
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": format!("{:.200}-", key.name)},
        "involvedObject": {"apiVersion": object.api_version, "kind": key.kind.name, "namespace": key.namespace, "name": key.name, "uid": object.meta.uid},
        "type": if is_good { "Normal" } else { "Warning" },
        "reason": condition["reason"],
        "message": condition["message"],
        "source": {"component": "postern"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    })
}
