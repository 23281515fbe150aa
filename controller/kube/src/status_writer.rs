//! Brings statuses in line with what the last reconcile wants. It runs apart from that, so that a backlog
//! of statuses never holds up a config.

mod change;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use postern_api::{ObjectKey, kinds};
use postern_compiler::model::Object;
use serde_json::{Value as Json, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::admin::Metrics;
use crate::client::{KubeClient, Outdated, Write, resource_version};
use crate::desired::{DesiredStatuses, Report};
use crate::store::{Observed, Store};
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
    reports: Arc<Option<DesiredStatuses>>,
    /// The objects whose status agrees with `reports`, as they were when compared.
    agreeing: HashMap<ObjectKey, Observed>,
    attempts: HashMap<ObjectKey, Attempt>,
}

struct Batch {
    changes: Vec<(Observed, Change)>,
    /// This many statuses are still to be compared.
    unchecked: usize,
}

pub(super) async fn keep_current(
    cluster: KubeClient,
    store: Arc<Store>,
    mut wanted: watch::Receiver<Arc<Option<DesiredStatuses>>>,
    metrics: Arc<Metrics>,
) {
    let mut backlog = Backlog::default();
    loop {
        let reports = wanted.borrow_and_update().clone();
        backlog.track(reports);
        let Batch { changes: batch, unchecked } = backlog.next_batch(store.statuses());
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

fn report_on<'a>(reports: &'a Option<DesiredStatuses>, key: &ObjectKey) -> Option<&'a Report> {
    reports.as_ref()?.get(key)
}

impl Backlog {
    fn track(&mut self, reports: Arc<Option<DesiredStatuses>>) {
        if !Arc::ptr_eq(&self.reports, &reports) {
            self.agreeing.retain(|key, _| report_on(&reports, key) == report_on(&self.reports, key));
            self.attempts.retain(|key, _| report_on(&reports, key).is_some());
            self.reports = reports;
        }
    }

    fn next_batch(&mut self, mut all: Vec<Observed>) -> Batch {
        all.retain(|observed| {
            !self.agreeing.get(&observed.object.key).is_some_and(|known| {
                Arc::ptr_eq(&known.object, &observed.object) && known.status == observed.status
            })
        });
        // From the end: policies before their targets, and the latest edits first.
        let is_target =
            |kind: &kinds::Kind| kind.group == kinds::GATEWAY.group || kind.group == kinds::ISTIO_NETWORKING;
        all.sort_by_key(|observed| (!is_target(observed.object.key.kind), observed.resource_version));
        let (mut batch, mut key_sets) = (Vec::new(), Vec::new());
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
            if is_repeat {
                continue;
            }
            let queue = if *key.kind == kinds::API_KEY_SET { &mut key_sets } else { &mut batch };
            queue.push((observed, change));
        }
        // The status of a full ApiKeySet costs the API server most of a second, so a batch has only one. It is the
        // earliest edit, because the statuses record which set had a key first.
        batch.extend(key_sets.pop());
        Batch { changes: batch, unchecked: all.len() + key_sets.len() }
    }
}

async fn write(
    cluster: &KubeClient,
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
                    cluster.create_typed(namespace, &event(object, condition)).await.is_ok(),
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

/// `condition` is as the status has it.
fn event(object: &Object, condition: &Json) -> Event {
    let (key, now) = (&object.key, Time(jiff::Timestamp::now()));
    let is_good = (condition["status"] == "True") != (condition["type"] == "Warning")
        || condition["reason"] == "DryRun";
    let text = |field: &str| condition[field].as_str().map(str::to_owned);
    Event {
        metadata: ObjectMeta { generate_name: Some(format!("{:.200}-", key.name)), ..ObjectMeta::default() },
        involved_object: ObjectReference {
            api_version: Some(object.api_version.clone()),
            kind: Some(key.kind.name.to_owned()),
            namespace: Some(key.namespace.clone()),
            name: Some(key.name.clone()),
            uid: object.meta.uid.clone(),
            ..ObjectReference::default()
        },
        type_: Some(if is_good { "Normal" } else { "Warning" }.to_owned()),
        reason: text("reason"),
        message: text("message"),
        source: Some(EventSource { component: Some("postern".to_owned()), host: None }),
        first_timestamp: Some(now.clone()),
        last_timestamp: Some(now),
        count: Some(1),
        ..Event::default()
    }
}
