//! Which Services use a waypoint, and which routes each of their ports has there.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use postern_api::{Field, ObjectKey, kinds};
use postern_shared::config::Match;
use postern_shared::hostname;
use postern_shared::profile::istio::DEFAULT_ROUTE;

use super::gateway_api::{Claim, admits, namespace_labels};
use super::{AttachedListener, AttachedRule, Table, Topology};
use crate::findings::Findings;
use crate::model::gateway::{FromNamespaces, Listener};
use crate::model::route::{Backend, Route, RouteRule};
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;

const USE_WAYPOINT: &str = "istio.io/use-waypoint";
const USE_WAYPOINT_NAMESPACE: &str = "istio.io/use-waypoint-namespace";
const WAYPOINT_FOR: &str = "istio.io/waypoint-for";
/// Istio's own Service for a waypoint has this label, and uses no waypoint itself.
const MANAGED: &str = "gateway.istio.io/managed";

/// A Service's own rule has no name for a policy's `sectionName`, since a Service's sections are its ports.
static OWN_ROUTE: LazyLock<Route> = LazyLock::new(|| Route {
    parents: Vec::new(),
    hostnames: vec![hostname::ANY.to_owned()],
    rules: vec![RouteRule { name: Some(DEFAULT_ROUTE.to_owned()), ..RouteRule::default() }],
    is_doubtful: true,
});

/// The waypoint that a Service's label names, or else its namespace's.
pub fn waypoint_of(snapshot: &Snapshot, service: &Object) -> Option<ObjectKey> {
    let (own, home) = (&service.meta.labels, &service.key.namespace);
    let labels = if own.contains_key(USE_WAYPOINT) { own } else { &namespace_labels(snapshot, home) };
    let name = labels.get(USE_WAYPOINT).filter(|name| *name != "none" && !own.contains_key(MANAGED))?;
    Some(ObjectKey::new(&kinds::GATEWAY, labels.get(USE_WAYPOINT_NAMESPACE).unwrap_or(home), name))
}

impl<'s> Topology<'s> {
    /// Takes the routes of the waypoint's Services out of `claims`.
    pub(crate) fn attach_services(
        &mut self,
        snapshot: &'s Snapshot,
        claims: &mut HashMap<ObjectKey, Vec<Claim<'s>>>,
        findings: &mut Findings<'s>,
    ) {
        let waypoint = self.gateway;
        if waypoint
            .meta
            .labels
            .get(WAYPOINT_FOR)
            .is_some_and(|traffic| !["service", "all"].contains(&traffic.as_str()))
        {
            return;
        }
        let mut taken_ports = BTreeSet::new();
        for service in snapshot.of_kind(&kinds::SERVICE) {
            let Body::Service(spec) = &service.body else { continue };
            let is_admitted = |listener: &Listener| {
                let allowed = &listener.allowed_routes.namespaces;
                admits(snapshot, allowed, FromNamespaces::Same, waypoint, &service.key.namespace)
            };
            if waypoint_of(snapshot, service).as_ref() != Some(&waypoint.key)
                || !self.spec.listeners.iter().any(is_admitted)
            {
                continue;
            }
            let mut routes = claims.remove(&service.key).unwrap_or_default();
            routes.retain(|(route, _, position)| {
                let is_used = [service, waypoint].iter().any(|it| it.key.namespace == route.key.namespace);
                if !is_used {
                    let message = format!(
                        "{} uses only the routes in its own namespace and in the Service's",
                        waypoint.key
                    );
                    findings.add(route, Field::of("spec.parentRefs").index(*position).warning(message));
                }
                is_used
            });
            for port in spec.listeners.iter().filter(|port| port.carries_http()) {
                let local_port =
                    (port.port..=u16::MAX).chain(1024..port.port).find(|free| taken_ports.insert(*free));
                self.add_port(service, port, local_port.unwrap_or(port.port), &routes);
            }
        }
    }

    fn add_port(&mut self, service: &'s Object, port: &'s Listener, local_port: u16, routes: &[Claim<'s>]) {
        let listener = self.listeners.len();
        self.listeners.push(AttachedListener { owner: service, spec: port, is_expected: true });
        self.tables.push(Table {
            port: local_port,
            proxy_port: port.port,
            service: Some(format!("{}.{}.svc", service.key.name, service.key.namespace)),
            listeners: vec![listener],
            hosts: BTreeMap::new(),
            groups: BTreeMap::new(),
        });
        let mut attached: Vec<_> = routes
            .iter()
            .filter(|(_, route, position)| {
                route.parents[*position].port.is_none_or(|stated| stated == port.port)
            })
            .collect();
        attached.dedup_by_key(|(object, ..)| &object.key);
        for (object, route, _) in attached {
            self.paths.extend(
                (0..route.rules.len()).map(|index| AttachedRule::new(listener, object, route, index)),
            );
        }
        let own = RouteRule {
            name: Some(DEFAULT_ROUTE.to_owned()),
            matches: vec![Match::default()],
            matches_for_the_filter: vec![Match::default()],
            backends: vec![Backend::of_service(&service.key.name, port.port)],
            ..RouteRule::default()
        };
        self.paths.push(AttachedRule {
            lowered: Some(own.into()),
            ..AttachedRule::new(listener, service, &OWN_ROUTE, 0)
        });
    }
}
