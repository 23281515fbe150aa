//! Finds each set of proxies that needs a config, and builds its topology.
//!
//! Istio's own Gateway selects pods by their labels, in any namespace. Postern knows those pods by their Service, whose
//! selector and labels they are taken to have. All that selects the same pods gets one config.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use postern_api::{Field, Labels, ObjectKey, kinds};
use postern_shared::config::{ProxyKind, UnknownRoutes};

use crate::context::Context;
use crate::findings::Findings;
use crate::model::gateway::Gateway;
use crate::model::{Body, Object};
use crate::options::Options;
use crate::snapshot::Snapshot;
use crate::surroundings;
use crate::topology::{self, Topology};
use crate::wasm_plugin::is_subset;

/// Anyone can make a Service with a gateway's labels, so only the oldest count.
const MAX_WORKLOADS_OF_A_GATEWAY: usize = 16;

static NO_SETTINGS: LazyLock<Gateway> = LazyLock::new(Gateway::default);

/// A topology, and the Istio Gateways that select its pods.
struct Workload<'s> {
    topology: Topology<'s>,
    gateways: Vec<&'s Object>,
}

fn selector_of(object: &Object) -> Option<&Labels> {
    match &object.body {
        Body::IstioGateway(spec) => Some(&spec.selector),
        Body::Service(spec) if !spec.selector.is_empty() && spec.external_name.is_none() => {
            Some(&spec.selector)
        }
        _ => None,
    }
}

/// Istio's charts give a gateway's Service the labels of its pods.
fn pod_labels(service: &Object) -> Labels {
    service
        .meta
        .labels
        .iter()
        .chain(selector_of(service).into_iter().flatten())
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// A Gateway with no selector is on every gateway's pods, which are then known by the usual label.
fn selects(selector: &Labels, service: &Object) -> bool {
    let Some(own) = selector_of(service) else { return false };
    let label = |name: &str| own.get(name).or(service.meta.labels.get(name));
    if selector.is_empty() {
        return label("istio").is_some_and(|value| value.contains("gateway"));
    }
    selector.iter().all(|(name, value)| label(name) == Some(value))
}

fn workloads<'s>(context: &Context<'s>, findings: &mut Findings<'s>) -> Vec<Workload<'s>> {
    let snapshot = context.snapshot;
    let mut claims = topology::routes_by_parent(snapshot, findings);
    let mut topologies = Vec::new();
    for gateway in snapshot.of_kind(&kinds::GATEWAY) {
        let Body::Gateway(spec) = &gateway.body else { continue };
        let mut topology = Topology::new(gateway, spec, snapshot.proxy_of(spec));
        topology.pod_labels = surroundings::known_labels(snapshot, &topology);
        if topology.proxy == ProxyKind::Waypoint {
            topology.attach_services(snapshot, &mut claims, findings);
        } else {
            topology.attach_routes(snapshot, &mut claims, findings);
        }
        topologies.push(topology);
    }
    surroundings::find_neighbours(snapshot, &mut topologies);
    topologies.sort_by_key(|topology| topology.gateway.precedence());

    let mut workloads: Vec<_> =
        topologies.into_iter().map(|topology| Workload { topology, gateways: Vec::new() }).collect();
    let mut gateways: Vec<&Object> = snapshot.of_kind(&kinds::ISTIO_GATEWAY).collect();
    gateways.sort_by_key(|gateway| gateway.precedence());
    add_ingresses(context, &gateways, &mut workloads);
    for gateway in gateways {
        assign(context, gateway, &mut workloads);
    }

    workloads
}

/// The pods of one of Istio's gateways, as far as a snapshot tells of them.
pub struct GatewayPods<'s> {
    /// What policies must target to cover all of their requests. There is at least one.
    pub targets: Vec<&'s ObjectKey>,
    /// This is absent if they are known only by an Istio Gateway's selector.
    pub namespace: Option<&'s str>,
    pub labels: Vec<Labels>,
    pub is_a_waypoint: bool,
    pub has_other_protocols: bool,
    pub trusted_hops: u32,
}

/// Finds them whether or not they have a policy.
pub fn gateway_pods<'s>(snapshot: &'s Snapshot, options: &Options) -> Vec<GatewayPods<'s>> {
    let findings = &mut Findings::default();
    let context = Context::new(snapshot, options, Default::default(), findings);
    let pods = |Workload { topology, gateways }: Workload<'s>| {
        let home = &topology.gateway.key;
        let own = Some(home).filter(|home| *home.kind != kinds::ISTIO_GATEWAY);
        let selecting = gateways.iter().map(|gateway| &gateway.key).filter(|_| *home.kind != kinds::SERVICE);
        let servers = gateways.iter().flat_map(|it| {
            if let Body::IstioGateway(spec) = &it.body { spec.listeners.as_slice() } else { &[] }
        });
        GatewayPods {
            targets: own.into_iter().chain(selecting).collect(),
            namespace: own.map(|key| key.namespace.as_str()),
            is_a_waypoint: topology.proxy == ProxyKind::Waypoint,
            has_other_protocols: topology
                .accepted
                .iter()
                .map(|it| it.spec)
                .chain(servers)
                .any(|it| !it.carries_http()),
            trusted_hops: topology.spec.trusted_hops,
            labels: topology.pod_labels,
        }
    };
    workloads(&context, findings)
        .into_iter()
        .filter(|it| it.topology.proxy != ProxyKind::EnvoyGateway)
        .map(pods)
        .collect()
}

pub(super) fn topologies<'s>(context: &Context<'s>, findings: &mut Findings<'s>) -> Vec<Topology<'s>> {
    let snapshot = context.snapshot;
    let has_gateway_api = snapshot.all().any(|object| matches!(object.body, Body::Gateway(_)));
    let mut topologies = Vec::new();
    for Workload { mut topology, gateways } in workloads(context, findings) {
        let home = &topology.gateway.key;
        let is_needed = has_policies(context, &topology, &gateways)
            || (topology.is_an_ingress() && !gateways.is_empty() && !has_gateway_api)
            || (*home.kind == kinds::SERVICE
                && (snapshot.configured.contains(home)
                    || (!gateways.is_empty() && context.tenants.all().next().is_some())));
        if is_needed && !topology.is_an_ingress() && topology.spec.unknown_routes == UnknownRoutes::Deny {
            for gateway in &gateways {
                let problem = Field::of("spec.selector")
                    .warning(format!("its routes answer 503 on the pods of {home}"));
                findings.add(
                    gateway,
                    problem.hint("that Gateway has the annotation `postern.dev/unknown-routes: deny`"),
                );
            }
        } else if is_needed {
            topology.attach_servers(snapshot, &gateways, findings);
        } else if topology.is_an_ingress() {
            continue;
        }
        topology.finish(snapshot, findings);
        topologies.push(topology);
    }
    topologies
}

/// Adds a workload for each Service of an ingress gateway, unless another's plugin reaches its pods already.
fn add_ingresses<'s>(context: &Context<'s>, gateways: &[&'s Object], workloads: &mut Vec<Workload<'s>>) {
    let snapshot = context.snapshot;
    let selectors: BTreeSet<&Labels> = gateways.iter().filter_map(|gateway| selector_of(gateway)).collect();
    let is_an_ingress = |service: &&Object| {
        selector_of(service).is_some()
            && (snapshot.configured.contains(&service.key)
                || selectors.iter().any(|selector| selects(selector, service)))
    };
    let mut services: Vec<&Object> = snapshot.of_kind(&kinds::SERVICE).filter(is_an_ingress).collect();
    let root = &context.options.istio_namespace;
    services.sort_by_key(|service| {
        let is_new = !snapshot.configured.contains(&service.key);
        (service.key.namespace != *root, selector_of(service).map(Labels::len), is_new, service.precedence())
    });
    let mut selectors_of_plugins: Vec<Vec<Labels>> =
        workloads.iter().map(|it| it.topology.pod_labels.clone()).collect();
    for service in services {
        let (labels, namespace) = (pod_labels(service), &service.key.namespace);
        let reaches_it = |(workload, selectors): (&Workload<'_>, &Vec<Labels>)| {
            let (topology, home) = (&workload.topology, &workload.topology.gateway.key.namespace);
            // A selector in Istio's root namespace applies in every namespace.
            let has_selector = topology.is_an_ingress() || topology.spec.is_deployed_manually();
            (home == namespace || (home == root && has_selector))
                && selectors.iter().any(|selector| !selector.is_empty() && is_subset(selector, &labels))
        };
        let position =
            workloads.iter().zip(&selectors_of_plugins).position(reaches_it).unwrap_or_else(|| {
                let settings =
                    if let Body::Service(spec) = &service.body { spec.settings.as_deref() } else { None };
                let topology =
                    Topology::new(service, settings.unwrap_or(&NO_SETTINGS), ProxyKind::IstioGateway);
                workloads.push(Workload { topology, gateways: Vec::new() });
                selectors_of_plugins.push(selector_of(service).cloned().into_iter().collect());
                workloads.len() - 1
            });
        let topology = &mut workloads[position].topology;
        topology.services.push(service);
        if topology.is_an_ingress() {
            topology.pod_labels.push(labels);
        }
    }
}

/// Puts an Istio Gateway on each workload that it selects, or else on one that stands for pods that are not known.
fn assign<'s>(context: &Context<'s>, gateway: &'s Object, workloads: &mut Vec<Workload<'s>>) {
    let Some(selector) = selector_of(gateway) else { return };
    let is_selected = |topology: &Topology<'_>| {
        let has_labels = |labels: &Labels| !labels.is_empty() && is_subset(selector, labels);
        topology.proxy == ProxyKind::IstioGateway
            && (topology.services.iter().any(|service| selects(selector, service))
                || topology.pod_labels.iter().any(has_labels))
    };
    let mut selected: Vec<&mut Workload<'s>> =
        workloads.iter_mut().filter(|workload| is_selected(&workload.topology)).collect();
    selected.sort_by_key(|workload| workload.topology.gateway.precedence());
    // A tenant gets no copy of others' policies by labelling a Service as a gateway's.
    let is_another_tenants = |workload: &&mut Workload<'_>| {
        let home = &workload.topology.gateway.key.namespace;
        *home != context.options.istio_namespace
            && context.tenants.of_namespace(home).is_some()
            && !context.tenants.are_together(home, &gateway.key.namespace)
    };
    if !selected.iter().all(is_another_tenants) {
        selected.retain(|workload| !is_another_tenants(workload));
    }
    // Of several Gateways that share their pods, one judges the VirtualServices.
    let mut seen = BTreeSet::new();
    selected.retain(|Workload { topology, .. }| {
        seen.insert((topology.gateway.key.namespace.clone(), topology.pod_labels.clone()))
    });
    if selected.is_empty() {
        let mut topology = Topology::new(gateway, &NO_SETTINGS, ProxyKind::IstioGateway);
        topology.pod_labels.push(selector.clone());
        return workloads.push(Workload { topology, gateways: vec![gateway] });
    }
    for (position, workload) in selected.into_iter().take(MAX_WORKLOADS_OF_A_GATEWAY).enumerate() {
        workload.topology.expects_proxies |=
            position == 0 && *workload.topology.gateway.key.kind == kinds::SERVICE;
        workload.gateways.push(gateway);
    }
}

/// Whether any policy targets these Gateways, their VirtualServices, or the Service in front of them.
fn has_policies(context: &Context<'_>, topology: &Topology<'_>, gateways: &[&Object]) -> bool {
    if gateways.is_empty() {
        return false;
    }
    let mut keys: HashSet<&ObjectKey> = gateways.iter().map(|gateway| &gateway.key).collect();
    let mut bound = Vec::new();
    for object in context.snapshot.of_kind(&kinds::VIRTUAL_SERVICE) {
        if let Body::VirtualService(spec) = &object.body
            && spec.gateways.iter().any(|gateway| keys.contains(gateway))
        {
            bound.push(&object.key);
            bound.extend(spec.routes.iter().flat_map(|route| &route.delegate));
        }
    }
    keys.extend(bound.into_iter().chain(topology.is_an_ingress().then_some(&topology.gateway.key)));
    let policies = context.attachments.policies.iter();
    let mut targets =
        policies.flat_map(|it| context.snapshot.resolve(&it.policy.targets, &it.object.key.namespace));
    targets.any(|(_, target)| keys.contains(&target.object))
}
