//! Keeps the hub among the clusters of gateways' proxies.
//!
//! With `PILOT_FILTER_GATEWAY_CLUSTER_CONFIG`, Istio gives a gateway only the Services that its routes name, and
//! those in an annotation of an EnvoyFilter. So each namespace with a plugin gets such a filter, which patches nothing.
//! A waypoint always needs one, and takes only one that targets it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use postern_api::ObjectKey;
use postern_api::kinds::{ENVOY_FILTER, GATEWAY};
use postern_compiler::Compilation;
use postern_compiler::model::envoy_filter::{self, EnvoyFilter};
use postern_compiler::model::{Body, Object};
use postern_compiler::snapshot::Snapshot;
use postern_compiler::topology::Topology;
use postern_shared::config::ProxyKind;
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use crate::client::{Outdated, Write};
use crate::hub::HubSettings;
use crate::store::{Health, View};
use crate::unseen_writes::UnseenWrites;
use crate::writer::Writer;

/// The names of a namespace's filter for its gateways, and of that for its waypoints.
pub(super) const NAMES: [&str; 2] = ["postern-hub", "postern-hub-waypoints"];
/// Istio's CRD allows no more.
const MAX_TARGETS: usize = 16;
/// A refused write is not tried at every reconcile, where it could slow the configs.
const RETRY: std::time::Duration = std::time::Duration::from_secs(5);
const BATCH: usize = 10;

#[derive(Default)]
pub(super) struct HubReferences {
    failures: HashMap<ObjectKey, Failure>,
    /// What was last sent to each filter, and what came back. A webhook that changes it would do so again.
    last_applied: HashMap<ObjectKey, LastApplied>,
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

/// Returns the filter's name. Envoy Gateway has none.
fn name_for(proxy: ProxyKind) -> Option<&'static str> {
    let [of_gateways, of_waypoints] = NAMES;
    match proxy {
        ProxyKind::IstioGateway => Some(of_gateways),
        ProxyKind::Waypoint => Some(of_waypoints),
        ProxyKind::EnvoyGateway => None,
    }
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
        (snapshot, compilation): (&Snapshot, &Compilation<'_>),
    ) -> bool {
        let Some(hub) = hub else { return true };
        let wanted = wanted(view, compilation, hub.host());
        let existing = snapshot.of_kind(&ENVOY_FILTER).map(|object| &object.key);
        let is_watched = |key: &&ObjectKey| {
            NAMES.into_iter().any(|name| {
                name == key.name
                    && matches!(view.health_of_named(&ENVOY_FILTER, name), Some(Health::Synced(..)))
            })
        };
        let mut due: BTreeSet<&ObjectKey> = wanted.keys().chain(existing).filter(is_watched).collect();
        self.last_applied.retain(|key, _| due.contains(key));
        due.retain(|key| self.needs_write(key, wanted.get(key), snapshot));
        self.failures.retain(|key, _| due.contains(key));
        self.unseen.update(view);

        let may_try = |key: &&ObjectKey| {
            let is_unseen = |wanted: &Wanted<'_>| self.unseen.contains(key, &wanted.manifest(key));
            self.failures.get(key).is_none_or(|failure| failure.time.elapsed() > RETRY)
                && !wanted.get(key).is_some_and(is_unseen)
        };
        let batch: Vec<&ObjectKey> = due.iter().copied().filter(may_try).take(BATCH).collect();
        if batch.is_empty() || writer.confirm_lease().await.is_err() {
            return due.is_empty();
        }
        for key in batch {
            let result = self.write(writer, key, wanted.get(key), view).await;
            writer.metrics.count_write("hub-reference", result.is_ok());
            match result {
                Err(error) if !error.is::<Outdated>() => {
                    tracing::warn!(object = %key, "cannot write the reference to the hub: {error:#}");
                    let failure = Failure { reason: format!("{error:#}"), time: Instant::now() };
                    self.failures.insert(key.clone(), failure);
                    // The next one could be as slow, and a config may be waiting.
                    break;
                }
                _ => drop(self.failures.remove(key)),
            }
        }
        false
    }

    fn needs_write(&self, key: &ObjectKey, wanted: Option<&Wanted<'_>>, snapshot: &Snapshot) -> bool {
        match (wanted, snapshot.get(key).and_then(filter_of)) {
            (_, Some(live)) if !live.is_generated => false,
            (Some(wanted), Some(live)) => {
                let is_as_left =
                    |applied: &LastApplied| applied.sent == wanted.filter && applied.written == *live;
                wanted.filter != *live && !self.last_applied.get(key).is_some_and(is_as_left)
            }
            (None, None) => false,
            (Some(_), None) | (None, Some(_)) => true,
        }
    }

    async fn write(
        &mut self,
        writer: &Writer<'_>,
        key: &ObjectKey,
        wanted: Option<&Wanted<'_>>,
        view: &View,
    ) -> Result<()> {
        let Some(wanted) = wanted else {
            let uid = view.objects.get(key).and_then(|live| live.meta.uid.as_deref()).unwrap_or_default();
            return writer.cluster.delete(key, uid).await;
        };
        let manifest = wanted.manifest(key);
        let written = writer.cluster.write(key, Write::Apply(&manifest)).await?;
        self.unseen.record(key, manifest, view);
        let applied = LastApplied { sent: wanted.filter.clone(), written: EnvoyFilter::read(&written) };
        self.last_applied.insert(key.clone(), applied);
        Ok(())
    }

    /// Why the gateway lacks the reference, if it does.
    pub(super) fn obstacle(&self, view: &View, topology: &Topology<'_>, hub: &str) -> Option<String> {
        let name = name_for(topology.proxy)?;
        let key = ObjectKey::new(&ENVOY_FILTER, &topology.gateway.key.namespace, name);
        if let Some(failure) = self.failures.get(&key) {
            return Some(format!("{key} cannot be written: {}", failure.reason));
        }
        match (
            view.health_of_named(&ENVOY_FILTER, name)?,
            view.objects.get(&key).and_then(|live| filter_of(live)),
        ) {
            (_, Some(live)) if live.refers_to(hub) => None,
            (_, Some(live)) if !live.is_generated => Some(format!("{key} exists, and is not Postern's")),
            (Health::Synced(..), _) => None,
            _ => Some(format!("the controller cannot watch {}", ENVOY_FILTER.resource_name())),
        }
    }
}

fn wanted<'s>(view: &View, compilation: &Compilation<'s>, hub: &str) -> BTreeMap<ObjectKey, Wanted<'s>> {
    let mut wanted = BTreeMap::new();
    for compiled in view.configured_gateways().iter().filter_map(|key| compilation.gateways.get(key)) {
        let (gateway, proxy) = (compiled.topology.gateway, compiled.topology.proxy);
        let Some(name) = name_for(proxy) else { continue };
        let entry =
            wanted.entry(ObjectKey::new(&ENVOY_FILTER, &gateway.key.namespace, name)).or_insert_with(|| {
                Wanted {
                    filter: EnvoyFilter {
                        is_generated: true,
                        services: hub.to_owned(),
                        ..EnvoyFilter::default()
                    },
                    owners: Vec::new(),
                }
            });
        entry.filter.owner_uids.extend(gateway.meta.uid.clone());
        if proxy == ProxyKind::Waypoint && entry.filter.targets.len() < MAX_TARGETS {
            entry.filter.targets.push(gateway.key.name.clone());
        }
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
        let target = |name: &String| json!({"group": GATEWAY.group, "kind": GATEWAY.name, "name": name});
        let targets: Vec<Json> = self.filter.targets.iter().map(target).collect();
        manifest["spec"] = if targets.is_empty() { json!({}) } else { json!({"targetRefs": targets}) };
        manifest
    }
}
