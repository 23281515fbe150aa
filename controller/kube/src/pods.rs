//! Watches Pods for the hub, apart from everything that is compiled.
//!
//! Each watch is short, and one that ends in time shows that the connection was alive and nothing was missed.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use futures::TryStreamExt;
use kube::api::{ListParams, WatchParams};
use kube::core::{ObjectList, Request, WatchEvent};
use postern_compiler::model::pod::{Pod, PodManifest};
use postern_compiler::pods::{PodName, pod_name};
use postern_hub::{Freshness, Pods};
use tokio::sync::Notify;

use crate::client::{KubeClient, in_time};
use crate::source::PAGE_SIZE;

const PATH: &str = "/api/v1/pods";
const WATCH_SECONDS: u32 = 10;
const PATIENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
const RETRY: Duration = Duration::from_secs(1);

/// Starts when the first policy needs it, since most clusters have far more Pods than anything else.
pub(super) async fn run(cluster: KubeClient, pods: Pods, is_needed: Arc<Notify>) {
    is_needed.notified().await;
    let mut last_error = String::new();
    loop {
        let Err(error) = list_and_watch(&cluster, &pods).await;
        pods.update(Some(Freshness::Unknown), |_| {});
        let error = format!("{error:#}");
        if error != last_error {
            tracing::warn!(source = "pods", error, "a watch has failed, and is being retried");
            last_error = error;
        }
        tokio::time::sleep(RETRY).await;
    }
}

fn name_of(pod: &PodManifest) -> PodName {
    pod_name(&pod.metadata.namespace, &pod.metadata.name)
}

async fn list_and_watch(cluster: &KubeClient, pods: &Pods) -> Result<Infallible> {
    let mut as_of = Instant::now();
    let mut version = list(cluster, pods).await?;
    loop {
        pods.update(Some(Freshness::AsOf(as_of)), |_| {});
        version = tokio::time::timeout(PATIENCE, watch(cluster, pods, version))
            .await
            .context("the watch has stalled")??;
        as_of = Instant::now();
    }
}

/// Both of these return the version to go on from.
async fn list(cluster: &KubeClient, pods: &Pods) -> Result<String> {
    let (mut listed, mut parameters) = (HashMap::new(), ListParams::default().limit(PAGE_SIZE));
    loop {
        let page: ObjectList<PodManifest> =
            in_time(cluster.0.request(Request::new(PATH).list(&parameters)?)).await?;
        listed.extend(page.items.iter().map(|pod| (name_of(pod), pod.claim())));
        parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if parameters.continue_token.is_none() {
            tracing::info!(source = "pods", objects = listed.len(), "watching");
            pods.update(None, |table| table.replace(listed));
            return page.metadata.resource_version.context("the list has no version");
        }
    }
}

async fn watch(cluster: &KubeClient, pods: &Pods, mut version: String) -> Result<String> {
    let request = Request::new(PATH).watch(&WatchParams::default().timeout(WATCH_SECONDS), &version)?;
    let (started, mut events) =
        (Instant::now(), std::pin::pin!(cluster.0.request_events::<PodManifest>(request).await?));
    while let Some(event) = events.try_next().await? {
        let (claim, pod) = match event {
            WatchEvent::Added(pod) | WatchEvent::Modified(pod) => (pod.claim(), pod),
            WatchEvent::Deleted(pod) => (Pod::default(), pod),
            WatchEvent::Bookmark(bookmark) => {
                version = bookmark.metadata.resource_version;
                continue;
            }
            WatchEvent::Error(status) => bail!(status.message),
        };
        pods.update(None, |table| table.put(name_of(&pod), claim));
        version = pod.metadata.resource_version;
    }
    // The client ends the stream in the same way when the connection breaks.
    if started.elapsed() + RETRY < Duration::from_secs(WATCH_SECONDS.into()) {
        bail!("the watch has ended early");
    }
    Ok(version)
}
