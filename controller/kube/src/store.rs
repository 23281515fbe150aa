//! The cluster as the watches have seen it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use postern_api::ObjectKey;
use postern_api::kinds::Kind;
use postern_compiler::model::Object;
use postern_shared::config::SigningKeySet;
use serde_json::Value as Json;
use tokio::sync::Notify;

use crate::plugin::Plugin;
use crate::source::{Content, Item, Source};

#[derive(Clone, PartialEq)]
pub(super) enum Health {
    /// It has never been listed.
    Unknown,
    /// Its CRD is not installed, so it has no objects.
    Missing,
    /// In this version. The fields are those that an old CRD of ours lacks.
    Synced(&'static str, Vec<String>),
    /// Its objects are as they were when its watch failed.
    Stale,
}

/// What a reconcile works from. Cloning it copies no object.
#[derive(Clone, Default)]
pub(super) struct View {
    pub(super) health: BTreeMap<Source, Health>,
    pub(super) objects: BTreeMap<ObjectKey, Arc<Object>>,
    pub(super) plugins: BTreeMap<ObjectKey, Arc<Plugin>>,
}

/// An object's status, which changes far more often than anything that compiling reads.
#[derive(Clone)]
pub(super) struct Observed {
    pub(super) object: Arc<Object>,
    pub(super) resource_version: u64,
    /// As JSON text, which is a tenth of the size of its tree.
    pub(super) status: Arc<str>,
}

#[derive(Default)]
struct State {
    view: View,
    statuses: HashMap<ObjectKey, Observed>,
}

pub(super) struct Store {
    state: Mutex<State>,
    pub(super) view_changed: Notify,
    pub(super) status_changed: Notify,
}

impl View {
    pub(super) fn has_synced(&self) -> bool {
        self.health.iter().all(|(source, health)| *health != Health::Unknown || !source.is_essential())
    }

    /// Whether no watch has failed, other than of Secrets and ApiKeySets, which move whatever else is stuck.
    pub(super) fn is_current(&self) -> bool {
        self.health.iter().all(|(source, health)| {
            *health != Health::Stale || !source.is_essential() || source.kind.holds_credentials()
        })
    }

    /// Whether any watch of API keys works, so that this replica may know of a revocation that the proxies do not.
    pub(super) fn follows_keys(&self) -> bool {
        self.health
            .iter()
            .any(|(source, health)| source.kind.holds_credentials() && matches!(health, Health::Synced(..)))
    }

    pub(super) fn health_of(&self, kind: &'static Kind) -> Option<&Health> {
        self.health.get(&Source::all(kind))
    }

    pub(super) fn health_of_named(&self, kind: &'static Kind, name: &'static str) -> Option<&Health> {
        self.health.get(&Source { name: Some(name), ..Source::all(kind) })
    }

    /// The gateways that have a plugin.
    pub(super) fn configured_gateways(&self) -> BTreeSet<ObjectKey> {
        self.plugins.values().filter_map(|plugin| plugin.gateway().cloned()).collect()
    }

    /// A kind that decides which objects of `kind` there should be, and whose own objects are not known for sure.
    pub(super) fn unknown_input_of(&self, kind: &'static Kind) -> Option<&'static Kind> {
        let is_unknown =
            |input: &&'static Kind| matches!(self.health_of(input), Some(Health::Unknown | Health::Stale));
        kind.decided_by().iter().copied().find(is_unknown)
    }

    pub(super) fn is_missing(&self, kind: &'static Kind) -> bool {
        self.health_of(kind) == Some(&Health::Missing)
    }

    pub(super) fn missing_kinds(&self) -> BTreeSet<&'static Kind> {
        self.health.keys().map(|source| source.kind).filter(|kind| self.is_missing(kind)).collect()
    }

    /// The signing keys that each Gateway's proxies have now.
    pub(super) fn published_keys(&self) -> BTreeMap<ObjectKey, Vec<SigningKeySet>> {
        let configured = self.plugins.values().filter(|plugin| !plugin.signing_keys.is_empty());
        configured
            .filter_map(|plugin| Some((plugin.gateway()?.clone(), plugin.signing_keys.clone())))
            .collect()
    }
}

impl Store {
    pub(super) fn new(sources: Vec<Source>) -> Self {
        let view = View {
            health: sources.into_iter().map(|source| (source, Health::Unknown)).collect(),
            ..View::default()
        };
        Self {
            state: Mutex::new(State { view, ..State::default() }),
            view_changed: Notify::new(),
            status_changed: Notify::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn view(&self) -> View {
        self.lock().view.clone()
    }

    pub(super) fn health(&self) -> BTreeMap<Source, Health> {
        self.lock().view.health.clone()
    }

    pub(super) fn configured_gateways(&self) -> BTreeSet<ObjectKey> {
        self.lock().view.configured_gateways()
    }

    pub(super) fn statuses(&self) -> Vec<Observed> {
        self.lock().statuses.values().cloned().collect()
    }

    /// Replaces all of a source's objects in one step, so that no reconcile sees half a list.
    pub(super) fn replace(&self, source: &Source, health: Health, items: Vec<Item>) {
        let mut state = self.lock();
        let listed: HashSet<_> = items.iter().map(|item| &item.key).collect();
        state.view.objects.retain(|key, _| !source.covers(key) || listed.contains(key));
        // A list is the truth even if its versions are lower, as after a restore of etcd.
        state.view.plugins.retain(|key, _| !source.covers(key));
        state.statuses.retain(|key, _| !source.covers(key));
        for item in items {
            state.put(item);
        }
        state.view.health.insert(source.clone(), health);
        self.view_changed.notify_one();
        self.status_changed.notify_one();
    }

    pub(super) fn mark_stale(&self, source: &Source) {
        let mut state = self.lock();
        if let Some(health @ (Health::Missing | Health::Synced(..))) = state.view.health.get_mut(source) {
            *health = Health::Stale;
            self.view_changed.notify_one();
        }
    }

    pub(super) fn put(&self, item: Item) {
        let has_status = matches!(item.content, Content::Object { status: Some(_), .. });
        if self.lock().put(item) {
            self.view_changed.notify_one();
        }
        if has_status {
            self.status_changed.notify_one();
        }
    }

    /// Takes the answer to a write, ahead of its watch event. An object that has gone meanwhile stays gone.
    pub(super) fn put_status(&self, key: &ObjectKey, resource_version: u64, status: Json) {
        if let Some(observed) =
            self.lock().statuses.get_mut(key).filter(|known| known.resource_version < resource_version)
        {
            (observed.resource_version, observed.status) = (resource_version, status.to_string().into());
        }
    }

    /// The same for a plugin, which needs no new reconcile.
    pub(super) fn put_plugin(&self, plugin: Plugin) {
        if let Some(known) = self
            .lock()
            .view
            .plugins
            .get_mut(&plugin.key)
            .filter(|known| known.resource_version < plugin.resource_version)
        {
            *known = Arc::new(plugin);
        }
    }
}

impl State {
    /// Whether the view has changed.
    fn put(&mut self, Item { key, resource_version, content }: Item) -> bool {
        match content {
            Content::Nothing => {
                self.statuses.remove(&key);
                self.view.objects.remove(&key).is_some() || self.view.plugins.remove(&key).is_some()
            }
            Content::Plugin(plugin) => {
                let is_news =
                    self.view.plugins.get(&key).is_none_or(|known| known.resource_version < resource_version);
                if is_news {
                    // An edit can make Postern's own of another's EnvoyExtensionPolicy, and the other way round.
                    self.view.objects.remove(&key);
                    self.view.plugins.insert(key, plugin);
                }
                is_news
            }
            Content::Object { object, status } => {
                let unchanged = self.view.objects.get(&key).filter(|known| **known == object).cloned();
                let is_news = unchanged.is_none();
                let object = unchanged.unwrap_or(object);
                if let Some(status) = status {
                    let newer =
                        self.statuses.get(&key).filter(|known| known.resource_version > resource_version);
                    let (resource_version, status) = newer.map_or((resource_version, status), |observed| {
                        (observed.resource_version, observed.status.clone())
                    });
                    self.statuses
                        .insert(key.clone(), Observed { object: object.clone(), resource_version, status });
                }
                self.view.plugins.remove(&key);
                self.view.objects.insert(key, object);
                is_news
            }
        }
    }
}
