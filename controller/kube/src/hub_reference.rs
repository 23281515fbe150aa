//! Keeps the hub among the clusters of gateways' proxies.
//!
//! With `PILOT_FILTER_GATEWAY_CLUSTER_CONFIG`, Istio gives a gateway only the Services that its routes name, and
//! those in an annotation of an EnvoyFilter. So each namespace with a plugin gets such a filter, which patches nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use postern_api::ObjectKey;
use postern_api::kinds::ENVOY_FILTER;
use postern_compiler::model::envoy_filter::{self, EnvoyFilter};
use postern_compiler::model::{Body, Object};
use postern_compiler::snapshot::Snapshot;
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use crate::client::{Outdated, Write};
use crate::hub::HubSettings;
use crate::source::HUB_FILTER_NAME;
use crate::store::{Health, View};
use crate::unseen_writes::UnseenWrites;
use crate::writer::Writer;

/// A refused write is not tried at every reconcile, where it could slow the configs.
const RETRY: std::time::Duration = std::time::Duration::from_secs(5);
const BATCH: usize = 10;

#[derive(Default)]
pub(super) struct HubReferences {
    /// By namespace.
    failures: HashMap<String, Failure>,
    /// What was last sent to each namespace, and what came back. A webhook that changes it would do so again.
    last_applied: HashMap<String, LastApplied>,
    unseen: UnseenWrites,
}

struct Failure {
    reason: String,
    time: Instant,
}

struct LastApplied {
    sent: EnvoyFilter,
    written: EnvoyFilter,
}

/// A namespace's filter, which goes with the last of its Gateways.
struct Wanted<'s> {
    filter: EnvoyFilter,
    owners: Vec<&'s Object>,
}

pub(super) fn key(namespace: &str) -> ObjectKey {
    ObjectKey::new(&ENVOY_FILTER, namespace, HUB_FILTER_NAME)
}

fn filter_of(object: &Object) -> Option<&EnvoyFilter> {
    if let Body::EnvoyFilter(filter) = &object.body { Some(filter) } else { None }
}

impl HubReferences {
    /// Whether nothing is left to do.
    pub(super) async fn keep(
        &mut self,
        hub: Option<&HubSettings>,
        writer: &Writer<'_>,
        view: &View,
        snapshot: &Snapshot,
    ) -> bool {
        let (Some(hub), Some(Health::Synced(..))) = (hub, view.health_of(&ENVOY_FILTER)) else {
            return true;
        };
        let wanted = wanted(view, snapshot, hub.host());
        let existing = snapshot.of_kind(&ENVOY_FILTER).map(|object| object.key.namespace.as_str());
        let mut due: BTreeSet<&str> = wanted.keys().copied().chain(existing).collect();
        self.last_applied.retain(|namespace, _| due.contains(namespace.as_str()));
        due.retain(|namespace| self.needs_write(namespace, wanted.get(namespace), snapshot));
        self.failures.retain(|namespace, _| due.contains(namespace.as_str()));
        self.unseen.update(view);

        let may_try = |namespace: &&str| {
            let key = key(namespace);
            let is_unseen = |wanted: &Wanted<'_>| self.unseen.contains(&key, &wanted.manifest(&key));
            self.failures.get(*namespace).is_none_or(|failure| failure.time.elapsed() > RETRY)
                && !wanted.get(namespace).is_some_and(is_unseen)
        };
        let batch: Vec<&str> = due.iter().copied().filter(may_try).take(BATCH).collect();
        if batch.is_empty() || writer.confirm_lease().await.is_err() {
            return due.is_empty();
        }
        for namespace in batch {
            let result = self.write(writer, namespace, wanted.get(namespace), view).await;
            writer.metrics.count_write("hub-reference", result.is_ok());
            match result {
                Err(error) if !error.is::<Outdated>() => {
                    tracing::warn!(object = %key(namespace), "cannot write the reference to the hub: {error:#}");
                    let failure = Failure { reason: format!("{error:#}"), time: Instant::now() };
                    self.failures.insert(namespace.to_owned(), failure);
                    // The next one could be as slow, and a config may be waiting.
                    break;
                }
                _ => drop(self.failures.remove(namespace)),
            }
        }
        false
    }

    fn needs_write(&self, namespace: &str, wanted: Option<&Wanted<'_>>, snapshot: &Snapshot) -> bool {
        match (wanted, snapshot.get(&key(namespace)).and_then(filter_of)) {
            (_, Some(live)) if !live.is_generated => false,
            (Some(wanted), Some(live)) => {
                let is_as_left =
                    |applied: &LastApplied| applied.sent == wanted.filter && applied.written == *live;
                wanted.filter != *live && !self.last_applied.get(namespace).is_some_and(is_as_left)
            }
            (None, None) => false,
            (Some(_), None) | (None, Some(_)) => true,
        }
    }

    async fn write(
        &mut self,
        writer: &Writer<'_>,
        namespace: &str,
        wanted: Option<&Wanted<'_>>,
        view: &View,
    ) -> Result<()> {
        let key = key(namespace);
        let Some(wanted) = wanted else {
            let uid = view.objects.get(&key).and_then(|live| live.meta.uid.as_deref()).unwrap_or_default();
            return writer.cluster.delete(&key, uid).await;
        };
        let manifest = wanted.manifest(&key);
        let written = writer.cluster.write(&key, Write::Apply(&manifest)).await?;
        self.unseen.record(&key, manifest, view);
        let applied = LastApplied { sent: wanted.filter.clone(), written: EnvoyFilter::read(&written) };
        self.last_applied.insert(namespace.to_owned(), applied);
        Ok(())
    }

    /// Why the namespace lacks the reference, if it does.
    pub(super) fn obstacle(&self, view: &View, namespace: &str, hub: &str) -> Option<String> {
        let key = key(namespace);
        if let Some(failure) = self.failures.get(namespace) {
            return Some(format!("{key} cannot be written: {}", failure.reason));
        }
        match (view.health_of(&ENVOY_FILTER)?, view.objects.get(&key).and_then(|live| filter_of(live))) {
            (_, Some(live)) if live.refers_to(hub) => None,
            (_, Some(live)) if !live.is_generated => Some(format!("{key} exists, and is not Postern's")),
            (Health::Synced(..), _) => None,
            _ => Some(format!("the controller cannot watch {}", ENVOY_FILTER.resource_name())),
        }
    }
}

/// By namespace.
fn wanted<'s>(view: &View, snapshot: &'s Snapshot, hub: &str) -> BTreeMap<&'s str, Wanted<'s>> {
    let gateways: BTreeSet<&ObjectKey> =
        view.plugins.values().filter_map(|plugin| plugin.gateway()).collect();
    let mut wanted = BTreeMap::new();
    for gateway in gateways.into_iter().filter_map(|key| snapshot.get(key)) {
        let entry = wanted.entry(gateway.key.namespace.as_str()).or_insert_with(|| Wanted {
            filter: EnvoyFilter { is_generated: true, services: hub.to_owned(), owner_uids: BTreeSet::new() },
            owners: Vec::new(),
        });
        entry.filter.owner_uids.extend(gateway.meta.uid.clone());
        entry.owners.push(gateway);
    }
    wanted
}

impl Wanted<'_> {
    fn manifest(&self, key: &ObjectKey) -> Json {
        let owner = |gateway: &&Object| json!({"apiVersion": gateway.api_version, "kind": gateway.key.kind.name, "name": gateway.key.name, "uid": gateway.meta.uid});
        let mut manifest = key.skeleton();
        let metadata = &mut manifest["metadata"];
        metadata["labels"] = json!({envoy_filter::MANAGER_LABEL: "postern"});
        metadata["annotations"] = json!({envoy_filter::SERVICES_ANNOTATION: self.filter.services});
        metadata["ownerReferences"] = self.owners.iter().map(owner).collect();
        manifest["spec"] = json!({});
        manifest
    }
}
