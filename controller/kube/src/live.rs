//! Reads the cluster once, for commands that are given no files.

use std::net::IpAddr;

use anyhow::{Context as _, Result};
use kube::api::ListParams;
use postern_api::kinds;
use postern_compiler::model::Body;
use postern_compiler::snapshot::Snapshot;

use crate::client::KubeClient;
use crate::source::{Content, Item, Selection, Source};
use crate::store::{Health, Store};

/// The signing keys are those that the proxies have, so no tenant's URL is fetched from the user's machine.
/// Of the Pods it has only those at `caller`.
pub async fn read_snapshot(selection: &Selection, caller: Option<IpAddr>) -> Result<Snapshot> {
    let cluster = KubeClient::connect().await?;
    let store = Store::new(Vec::new());
    for source in selection.sources().into_iter().filter(Source::bears_on_configs) {
        match list(&cluster, &source).await {
            Ok(items) => store.replace(&source, Health::Missing, items),
            Err(kube::Error::Api(status)) if status.code == 403 && source.kind.holds_credentials() => {
                eprintln!(
                    "warning: you may not list {source}, so API keys are taken to be invalid; see --secret-namespace"
                );
            }
            Err(kube::Error::Api(status))
                if status.code == 403
                    && (kinds::ISTIO.contains(&source.kind)
                        || !source.is_essential()
                        || *source.kind == kinds::REFERENCE_GRANT) =>
            {
                eprintln!("warning: you may not list {source}, so they are taken to be absent");
            }
            Err(error) => {
                return Err(error)
                    .with_context(|| format!("cannot list {source} in the cluster; to read files, give -f"));
            }
        }
    }
    let view = store.view();
    let mut snapshot = Snapshot {
        published_keys: view.published_keys(),
        configured: view.configured_gateways(),
        objects: view.objects,
        ..Snapshot::default()
    };
    if let Some(address) = caller.filter(|_| snapshot.identifies_by_pod()) {
        for item in
            list(&cluster, &Source::all(&kinds::POD)).await.context("cannot list pods in the cluster")?
        {
            if let Content::Object { object, .. } = item.content
                && matches!(&object.body, Body::Pod(pod) if pod.addresses.contains(&address.to_canonical()))
            {
                snapshot.objects.insert(item.key, object);
            }
        }
    }
    Ok(snapshot)
}

/// In the first version that is served; nothing if none is.
async fn list(cluster: &KubeClient, source: &Source) -> kube::Result<Vec<Item>> {
    let mut items = Vec::new();
    for version in source.kind.versions {
        let api = cluster.api(source.kind, version, source.namespace.as_deref());
        let mut parameters = ListParams::default()
            .limit(source.page_size())
            .fields(&source.field_selector().unwrap_or_default());
        loop {
            let page = match api.list(&parameters).await {
                Err(kube::Error::Api(status)) if status.code == 404 => break,
                page => page?,
            };
            items.extend(page.items.into_iter().map(|object| source.item(version, object)));
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                return Ok(items);
            }
        }
    }
    Ok(items)
}
