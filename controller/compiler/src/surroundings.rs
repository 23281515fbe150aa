//! Finds what else is on a Gateway's proxies: other Gateways, VirtualServices, and filters that change requests.
//!
//! The pods' labels are not known, so whatever might select them counts.

use std::collections::{BTreeMap, BTreeSet};

use postern_api::{Labels, ObjectKey, kinds};
use postern_shared::config::{self, Config, Match, OtherFilter, ProxyKind, QUERY_MARK, Rule};
use postern_shared::hostname;
use postern_shared::profile::istio;

use crate::context::Context;
use crate::findings::Findings;
use crate::model::istio::{CLAIMS, HttpRoute, RequestAuthentication};
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::topology::{GATEWAY_NAME_LABEL, Topology};

/// Istio's charts select ingress gateways by these. A Gateway's pods lack them, unless it has them itself.
const INGRESS_LABELS: [&str; 2] = ["istio", "app"];

/// The Services whose pods get a Gateway's listeners.
fn services(topology: &Topology<'_>) -> Vec<ObjectKey> {
    let ObjectKey { namespace, name, .. } = &topology.gateway.key;
    if topology.spec.is_deployed_manually() {
        return topology.spec.addressed_services(namespace);
    }
    vec![ObjectKey::new(&kinds::SERVICE, namespace, &format!("{name}-{}", topology.spec.gateway_class_name))]
}

/// For each set of pods that the Gateway has, the labels that they are known to have.
pub(super) fn known_labels(snapshot: &Snapshot, topology: &Topology<'_>) -> Vec<Labels> {
    if !topology.spec.is_deployed_manually() {
        return vec![Labels::from([(GATEWAY_NAME_LABEL.to_owned(), topology.gateway.key.name.clone())])];
    }
    let selector = |key: &ObjectKey| match snapshot.get(key).map(|object| &object.body) {
        Some(Body::Service(service)) => service.selector.clone(),
        _ => Labels::new(),
    };
    services(topology).iter().map(selector).collect()
}

fn may_select(selector: &Labels, known: &[Labels]) -> bool {
    known.iter().any(|labels| {
        selector.iter().all(|(key, value)| labels.get(key).is_none_or(|known_value| known_value == value))
    })
}

/// Tells each Gateway of the others that Istio gives the same pods. Only one that is deployed manually can
/// share any, and only within its namespace.
pub(super) fn find_neighbours(snapshot: &Snapshot, topologies: &mut [Topology<'_>]) {
    let share_pods = |one: &Topology<'_>, other: &Topology<'_>| {
        let (labels, other_services) = (known_labels(snapshot, one), services(other));
        services(one).iter().any(|service| other_services.contains(service))
            || known_labels(snapshot, other).iter().any(|other| !other.is_empty() && labels.contains(other))
    };
    for position in 0..topologies.len() {
        let own = &topologies[position];
        let neighbours = topologies.iter().filter(|other| {
            (own.spec.is_deployed_manually() || other.spec.is_deployed_manually())
                && other.gateway.key != own.gateway.key
                && other.gateway.key.namespace == own.gateway.key.namespace
                && !other.spec.wasm_plugin_off
                && share_pods(own, other)
        });
        topologies[position].neighbours = neighbours
            .flat_map(|other| &other.listeners)
            .map(|listener| listener.id())
            .filter(|id| !id.is_empty())
            .collect();
    }
}

/// A VirtualService whose routes might be on a Gateway's pods.
pub(super) struct Reach<'s> {
    pub(super) object: &'s Object,
    /// The virtual hosts that it would add routes to.
    pub(super) hosts: BTreeSet<&'s str>,
    /// Its own and its delegates', each with the object that states it.
    pub(super) routes: Vec<(&'s Object, &'s HttpRoute)>,
    /// False if it looks meant for an ingress gateway, so that its owner is told nothing of this one.
    pub(super) is_likely: bool,
    /// Its routes are among the topology's paths, so the config has rules for them.
    pub(super) is_attached: bool,
}

pub(super) fn virtual_services_on<'s>(snapshot: &'s Snapshot, topology: &Topology<'s>) -> Vec<Reach<'s>> {
    if topology.proxy != ProxyKind::IstioGateway {
        return Vec::new();
    }
    let known = &topology.pod_labels;
    let attached: BTreeSet<&ObjectKey> =
        topology.paths.iter().filter_map(|path| Some(&path.virtual_service()?.key)).collect();
    let is_for_an_ingress = |selector: &Labels| {
        let lacks =
            |key: &&str| selector.contains_key(*key) && !topology.gateway.meta.labels.contains_key(*key);
        !topology.is_an_ingress() && !topology.spec.is_deployed_manually() && INGRESS_LABELS.iter().any(lacks)
    };
    let mut reaches = Vec::new();
    for object in snapshot.of_kind(&kinds::VIRTUAL_SERVICE) {
        let Body::VirtualService(spec) = &object.body else { continue };
        let (mut servers, mut is_likely): (Vec<&str>, bool) = (Vec::new(), false);
        for gateway in &spec.gateways {
            match snapshot.get(gateway).map(|object| &object.body) {
                Some(Body::IstioGateway(stated)) if may_select(&stated.selector, known) => {
                    servers.extend(stated.hosts.iter().map(String::as_str));
                    is_likely |= !is_for_an_ingress(&stated.selector);
                }
                None if istio::is_generated_gateway(&gateway.name) => {
                    servers.extend(topology.listeners.iter().map(|listener| listener.spec.hostname.as_str()));
                    is_likely |= topology
                        .listeners
                        .iter()
                        .any(|listener| listener.owner.key.namespace == gateway.namespace);
                }
                _ => {}
            }
        }
        let hosts = servers
            .iter()
            .flat_map(|server| spec.hosts.iter().filter_map(|host| hostname::intersection(server, host)));
        let hosts: BTreeSet<&str> = hosts.collect();
        if hosts.is_empty() {
            continue;
        }
        let mut routes: Vec<_> = spec.routes.iter().map(|route| (object, route)).collect();
        let delegates: BTreeSet<&ObjectKey> = spec.routes.iter().flat_map(|route| &route.delegate).collect();
        for delegate in delegates.into_iter().filter_map(|key| snapshot.get(key)) {
            if let Body::VirtualService(spec) = &delegate.body {
                routes.extend(spec.routes.iter().map(|route| (delegate, route)));
            }
        }
        reaches.push(Reach { object, hosts, routes, is_likely, is_attached: attached.contains(&object.key) });
    }
    reaches
}

/// Istio's JWT filter, for each RequestAuthentication that may apply, and those that the Gateway declares.
/// `rules` has the rule of each of the topology's paths.
pub(super) fn other_filters<'s>(
    context: &Context<'s>,
    topology: &Topology<'s>,
    rules: &[Rule],
    findings: &mut Findings<'s>,
) -> Vec<OtherFilter> {
    let (gateway, known) = (&topology.gateway.key, &topology.pod_labels);
    // On a waypoint one can target a Service too.
    let homes = topology
        .listeners
        .iter()
        .filter(|_| topology.proxy == ProxyKind::Waypoint)
        .map(|listener| listener.owner);
    let homes = homes.chain(topology.services.iter().copied()).map(|object| &object.key.namespace);
    let homes: BTreeSet<&String> =
        homes.chain([&gateway.namespace, &context.options.istio_namespace]).collect();
    let applies = |object: &Object, spec: &RequestAuthentication| match &spec.gateways {
        _ if topology.proxy == ProxyKind::EnvoyGateway => false,
        Some(_) if topology.proxy == ProxyKind::Waypoint => homes.contains(&object.key.namespace),
        Some(names) => object.key.namespace == gateway.namespace && names.contains(&gateway.name),
        None => homes.contains(&object.key.namespace) && may_select(&spec.selector, known),
    };
    let mut filters = BTreeMap::new();
    if !topology.spec.changed_headers.is_empty() {
        filters.insert(
            OtherFilter { when: Vec::new(), changes: topology.spec.changed_headers.clone() },
            gateway,
        );
    }
    for object in context.snapshot.of_kind(&kinds::REQUEST_AUTHENTICATION) {
        let Body::RequestAuthentication(spec) = &object.body else { continue };
        for rule in spec.rules.iter().filter(|_| applies(object, spec)) {
            let removed = rule.token_places.iter().filter(|_| rule.removes_token);
            let filter = OtherFilter {
                when: rule.token_places.iter().chain(&rule.outputs).cloned().collect(),
                changes: rule.outputs.iter().chain(removed).cloned().chain([CLAIMS.to_owned()]).collect(),
            };
            filters.insert(filter, &object.key);
        }
    }
    for (filter, source) in &filters {
        warn_of_rerouting(topology, rules, filter, source, findings);
    }
    filters.into_keys().collect()
}

fn tested(stated: &Match) -> impl Iterator<Item = String> {
    let query = stated.query.iter().map(|(name, _)| format!("{QUERY_MARK}{name}"));
    stated.headers.iter().chain(&stated.without_headers).map(|(name, _)| name.clone()).chain(query)
}

fn warn_of_rerouting<'s>(
    topology: &Topology<'s>,
    rules: &[Rule],
    filter: &OtherFilter,
    source: &ObjectKey,
    findings: &mut Findings<'s>,
) {
    for entries in topology.tables.iter().flat_map(|table| table.hosts.values()) {
        let plans: BTreeSet<_> = entries.iter().map(|entry| rules[entry.path].plan).collect();
        for entry in entries.iter().filter(|_| plans.len() > 1) {
            let Some(name) = tested(topology.matched(*entry)).find(|name| filter.changes.contains(name))
            else {
                continue;
            };
            let path = &topology.paths[entry.path];
            let message = format!(
                "by {source}, another filter changes `{name}`, so Postern cannot tell which requests take this rule"
            );
            let hint = "one that may gets the strictest policies of the rules that it may take, or 503 if none \
                        includes the others; give those rules the same policies";
            let field = path.field_of_match(entry.position);
            findings.add(path.object, field.warning(message).hint(hint));
        }
    }
}

/// A filter that changes nothing that a route tests would only cost each request some time.
pub(super) fn drop_idle_filters(config: &mut Config) {
    if config.other_filters.is_empty() {
        return;
    }
    let matches = || config.rules.iter().flat_map(|rule| &rule.matches);
    let of_virtual_services =
        config.virtual_services.iter().flat_map(|service| service.tests.iter().cloned());
    let tested: BTreeSet<String> = matches().flat_map(tested).chain(of_virtual_services).collect();
    let may_test_anything =
        tested.contains("*") || matches().any(|stated| stated.accuracy == config::Accuracy::Partial);
    config
        .other_filters
        .retain(|filter| may_test_anything || filter.changes.iter().any(|change| tested.contains(change)));
}
