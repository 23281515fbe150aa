//! The listeners and the routes that one set of proxies has. Every kind of gateway is brought to this one form.
//!
//! | Module | Adds |
//! |---|---|
//! | `gateway_api` | A Gateway's listeners, its ListenerSets' and their routes |
//! | `virtual_services` | The servers of Istio's own Gateways, and their VirtualServices |
//! | `waypoint` | The ports of the Services that use a waypoint, and their routes |
//! | `tables`, `order` | Envoy's route tables, and the order in each |

mod gateway_api;
mod order;
mod tables;
mod virtual_services;
mod waypoint;

pub use gateway_api::parent_key;
pub(super) use gateway_api::{admits_sets_from, namespace_labels, routes_by_parent};
pub(super) use tables::proxy_port;
pub use waypoint::waypoint_of;

use std::collections::BTreeMap;
use std::rc::Rc;

use postern_api::{Field, Labels, ObjectKey, kinds};
use postern_shared::config::{Match, ProxyKind};

use crate::findings::Findings;
use crate::model::Object;
use crate::model::gateway::{Gateway, Listener};
use crate::model::route::{Route, RouteRule};
use crate::snapshot::Snapshot;

pub(super) const GATEWAY_NAME_LABEL: &str = "gateway.networking.k8s.io/gateway-name";

pub struct Topology<'s> {
    /// A Gateway, or the Service of an ingress gateway. If no such Service is known, it is Istio's Gateway.
    pub gateway: &'s Object,
    /// For an ingress gateway, this has only what annotations set.
    pub spec: &'s Gateway,
    pub proxy: ProxyKind,
    /// Those that carry HTTP: the Gateway's own, then its ListenerSets', then those of Istio's Gateways.
    pub listeners: Vec<AttachedListener<'s>>,
    pub paths: Vec<AttachedRule<'s>>,
    /// Those that Envoy is expected to have.
    pub tables: Vec<Table<'s>>,
    /// Those of listeners that Istio should not serve, and might all the same.
    pub spare_tables: Vec<Table<'s>>,
    /// Its proxies should be running, so something is wrong if none reports to the hub.
    pub expects_proxies: bool,
    /// The listeners of other Gateways on the same pods.
    pub(super) neighbours: Vec<String>,
    /// For each set of its pods, these are the labels that they are known to have.
    pub(super) pod_labels: Vec<Labels>,
    /// The Services in front of an ingress gateway.
    pub(super) services: Vec<&'s Object>,
    /// This also has the listeners that carry no HTTP, which can take a port all the same.
    pub(super) accepted: Vec<AttachedListener<'s>>,
}

#[derive(Clone, Copy)]
pub struct AttachedListener<'s> {
    /// The Gateway, a ListenerSet, Istio's Gateway, or a Service on a waypoint.
    pub owner: &'s Object,
    pub spec: &'s Listener,
    /// False if it is faulty, or clashes with an earlier one. Its routes keep their policies even so.
    pub is_expected: bool,
}

impl AttachedListener<'_> {
    /// What users are told that it is called. Many Services on one waypoint have a port of the same name.
    pub fn title(&self) -> String {
        if *self.owner.key.kind == kinds::SERVICE {
            return format!("{}:{}", self.owner.key.path(), self.spec.name);
        }
        self.spec.name.clone()
    }

    /// What the config calls it. This is empty unless routes' metadata names the listener.
    pub fn id(&self) -> String {
        if [&kinds::ISTIO_GATEWAY, &kinds::SERVICE].contains(&self.owner.key.kind) {
            return String::new();
        }
        format!("{}/{}", self.owner.key.path(), self.spec.name)
    }
}

/// A route's rule under one listener. Policies are merged for each.
#[derive(Clone)]
pub struct AttachedRule<'s> {
    pub listener: usize,
    /// A route or a VirtualService. On a waypoint a Service has a rule of its own, too.
    pub object: &'s Object,
    pub route: &'s Route,
    pub index: usize,
    /// The route that delegates to this one.
    pub root: Option<Root<'s>>,
    /// What a VirtualService's route comes to under this listener.
    lowered: Option<Rc<RouteRule>>,
}

#[derive(Clone, Copy)]
pub struct Root<'s> {
    pub object: &'s Object,
    pub route: &'s Route,
    pub index: usize,
}

impl<'s> AttachedRule<'s> {
    fn new(listener: usize, object: &'s Object, route: &'s Route, index: usize) -> Self {
        Self { listener, object, route, index, root: None, lowered: None }
    }

    pub fn rule(&self) -> &RouteRule {
        self.lowered.as_deref().unwrap_or(&self.route.rules[self.index])
    }

    /// The VirtualService that its route's metadata names.
    pub fn virtual_service(&self) -> Option<&'s Object> {
        Some(self.root.map_or(self.object, |root| root.object))
            .filter(|object| *object.key.kind == kinds::VIRTUAL_SERVICE)
    }

    pub fn is_a_services_own(&self) -> bool {
        *self.object.key.kind == kinds::SERVICE
    }

    pub(super) fn hostnames(&self) -> &'s [String] {
        &self.root.map_or(self.route, |root| root.route).hostnames
    }

    pub fn field(&self) -> Field {
        match self.virtual_service() {
            _ if self.is_a_services_own() => Field::of("spec"),
            Some(_) => Field::of("spec.http").index(self.index),
            None => Field::of("spec.rules").index(self.index),
        }
    }

    /// A VirtualService's matches are joined and left out, so their positions say nothing of what was written.
    pub(super) fn field_of_match(&self, position: usize) -> Field {
        if self.lowered.is_some() { self.field() } else { self.field().key("matches").index(position) }
    }
}

/// One of Envoy's route tables: all plain listeners of a port, one TLS listener, or a Service's port on a waypoint.
pub struct Table<'s> {
    /// On a waypoint no two tables have the same, so that a local Envoy can serve them all.
    pub port: u16,
    /// Where the Gateway's Service sends that port. On a waypoint it is the Service's own port.
    pub proxy_port: u16,
    /// On a waypoint, this is the Service as `name.namespace.svc`.
    pub service: Option<String>,
    pub listeners: Vec<usize>,
    /// Each virtual host's matches, in the order that Envoy is expected to try them.
    pub hosts: BTreeMap<&'s str, Vec<Entry>>,
    /// Each virtual host's groups, whether or not Envoy is expected to have them.
    pub groups: BTreeMap<&'s str, Vec<Group<'s>>>,
}

/// The matches of all routes that name one hostname on one listener, or those of one VirtualService, in Envoy's order.
pub struct Group<'s> {
    pub listener: usize,
    /// As the routes state it.
    pub hostname: &'s str,
    pub virtual_service: Option<&'s ObjectKey>,
    pub entries: Vec<Entry>,
    pub(super) is_expected: bool,
    /// Istio gives the group this route's age and namespace.
    pub(super) oldest: &'s Object,
}

/// A path, and one of its rule's matches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Entry {
    pub path: usize,
    pub position: usize,
}

impl<'s> Topology<'s> {
    /// It has no listeners yet.
    pub(super) fn new(gateway: &'s Object, spec: &'s Gateway, proxy: ProxyKind) -> Self {
        Self {
            gateway,
            spec,
            proxy,
            listeners: Vec::new(),
            paths: Vec::new(),
            tables: Vec::new(),
            spare_tables: Vec::new(),
            expects_proxies: spec.is_programmed,
            neighbours: Vec::new(),
            pod_labels: Vec::new(),
            services: Vec::new(),
            accepted: Vec::new(),
        }
    }

    /// Call this when it has all of its listeners and routes.
    pub(super) fn finish(&mut self, snapshot: &'s Snapshot, findings: &mut Findings<'s>) {
        if self.proxy != ProxyKind::Waypoint {
            self.add_tables(snapshot, findings);
        }
        order::fill_tables(self, findings);
    }

    /// Whether its pods are chosen by Istio's own Gateways alone.
    pub fn is_an_ingress(&self) -> bool {
        *self.gateway.key.kind != kinds::GATEWAY
    }

    pub fn all_tables(&self) -> impl Iterator<Item = &Table<'s>> {
        self.tables.iter().chain(&self.spare_tables)
    }

    pub fn matched(&self, entry: Entry) -> &Match {
        &self.paths[entry.path].rule().matches[entry.position]
    }

    /// The listener of a table that needs TLS.
    pub fn tls_listener(&self, table: &Table<'_>) -> Option<AttachedListener<'s>> {
        table
            .listeners
            .first()
            .map(|position| self.listeners[*position])
            .filter(|listener| listener.spec.is_tls())
    }
}
