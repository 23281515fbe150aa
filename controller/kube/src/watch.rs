//! Follows one source for ever, through the coming and going of its CRD and through failures.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use postern_api::{crds, kinds};
use tokio::time::Instant;

use crate::client::{KubeClient, into_json};
use crate::source::{Content, Item, Source};
use crate::store::{Health, Store};

const LONGEST_RETRY: Duration = Duration::from_secs(3);
/// Jitter can double a delay. It keeps the watches of all kinds from coming back at one moment.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_millis(1500))
    .with_jitter()
    .without_max_times();

/// How long after an edit of a CRD the API server may still use the old schema.
const SCHEMA_LAG: Duration = Duration::from_secs(5);

/// What a kind's CRD says about its objects.
#[derive(PartialEq)]
struct Definition {
    health: Health,
    /// It is absent if there is no CRD.
    generation: Option<i64>,
}

/// After any failure it lists afresh, since only a finished list shows that nothing was missed.
pub(super) async fn run(cluster: KubeClient, source: Source, store: Arc<Store>) {
    let mut delays = BACKOFF.build();
    let mut last_error = String::new();
    // With an older etcd, the API server decodes a million keys anew for an ordinary list. Its cache is as fresh as the
    // watch that follows. It is tried only once, since it may be unable to continue a list.
    let mut first_try = (*source.kind == kinds::API_KEY_SET).then(|| cluster.with_cached_lists(source.kind));
    loop {
        let started = Instant::now();
        let client = first_try.take().unwrap_or_else(|| cluster.clone());
        let Err(error) = watch_definition(&client, &source, &store).await;
        store.mark_stale(&source);
        if started.elapsed() > LONGEST_RETRY {
            delays = BACKOFF.build();
            last_error.clear();
        }
        if error != last_error {
            tracing::warn!(%source, error, "a watch has failed, and is being retried");
            last_error = error;
        }
        tokio::time::sleep(delays.next().unwrap_or(LONGEST_RETRY)).await;
    }
}

/// The CRD itself says whether a kind exists. Discovery, and a 404, can both lag behind it.
///
/// A watch that began under an older schema drops the newer fields from what it reports, with no sign of that. So the
/// objects are listed when the CRD is edited, and once more when the API server has surely caught up.
async fn watch_definition(
    cluster: &KubeClient,
    source: &Source,
    store: &Store,
) -> Result<Infallible, String> {
    let Some(key) = source.definition() else {
        return watch_objects(cluster, source, store, &Health::Synced(source.kind.versions[0], Vec::new()))
            .await;
    };
    let definitions = watcher::watch_object(cluster.api(key.kind, key.kind.versions[0], None), &key.name)
        .map(|crd| {
            let crd = crd.map_err(|error| format!("cannot watch its CRD: {error}"))?.map(into_json);
            let missing_fields =
                || crd.as_ref().map(|crd| crds::missing_fields(source.kind, crd)).unwrap_or_default();
            let health = source
                .served_version(crd.as_ref())?
                .map_or(Health::Missing, |version| Health::Synced(version, missing_fields()));
            let generation = crd.and_then(|crd| crd["metadata"]["generation"].as_i64());
            Ok::<_, String>(Definition { health, generation })
        });
    let mut definitions = pin!(definitions);
    let mut current = Definition { health: Health::Unknown, generation: None };
    let mut is_just_edited = false;
    loop {
        let change = async {
            loop {
                let definition = definitions.next().await.ok_or("the watch of its CRD has ended")??;
                if definition != current {
                    return Ok::<_, String>(definition);
                }
            }
        };
        tokio::select! {
            next = change => {
                let next = next?;
                is_just_edited = current.generation.is_some() && next.generation.is_some();
                current = next;
            }
            () = tokio::time::sleep(SCHEMA_LAG), if is_just_edited => is_just_edited = false,
            Err(error) = watch_objects(cluster, source, store, &current.health) => return Err(error),
        }
        store.mark_stale(source);
    }
}

async fn watch_objects(
    cluster: &KubeClient,
    source: &Source,
    store: &Store,
    health: &Health,
) -> Result<Infallible, String> {
    let Health::Synced(version, missing_fields) = health else {
        if *health == Health::Missing {
            tracing::warn!(crd = %source, "a CRD is not installed; its kind is picked up when it is");
            store.replace(source, Health::Missing, Vec::new());
        }
        return std::future::pending().await;
    };
    if !missing_fields.is_empty() {
        tracing::warn!(crd = %source, missing = missing_fields.join(", "), "a CRD is older than the controller; apply `postern crds`");
    }
    let mut config = watcher::Config::default().page_size(source.page_size());
    config.field_selector = source.field_selector();
    let mut events = pin!(watcher(cluster.api(source.kind, version, source.namespace.as_deref()), config));
    let mut listed = Vec::new();
    loop {
        match events.next().await.ok_or("the watch has ended")?.map_err(|error| error.to_string())? {
            Event::Init => listed.clear(),
            Event::InitApply(object) => listed.extend(
                Some(source.item(version, object)).filter(|item| !matches!(item.content, Content::Nothing)),
            ),
            Event::InitDone => {
                tracing::info!(%source, version, objects = listed.len(), "watching");
                store.replace(source, health.clone(), std::mem::take(&mut listed));
            }
            Event::Apply(object) => store.put(source.item(version, object)),
            Event::Delete(object) => {
                store.put(Item { content: Content::Nothing, ..source.item(version, object) })
            }
        }
    }
}
